//go:build linux

package seccomp

import (
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

// newestCall is the last system call that the tables were checked against.
// Later ones, and the x32 range, answer ENOSYS as on an older kernel.
const newestCall = unix.SYS_FILE_SETATTR

// Program is an assembled filter.
type Program []bpf.RawInstruction

// Compile assembles the rules. A process that uses another architecture's
// calling convention, under which the numbers mean other calls, is killed.
func Compile(rules []Rule) (Program, error) {
	arch, err := auditArch()
	if err != nil {
		return nil, err
	}
	byCall := map[uintptr][]Rule{}
	for _, r := range rules {
		byCall[r.Call] = append(byCall[r.Call], r)
	}
	code := append([]bpf.Instruction{
		bpf.LoadAbsolute{Off: offsetArch, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
		answer(kill),
		bpf.LoadAbsolute{Off: offsetCall, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newestCall, SkipFalse: 1},
		answer(Errno(unix.ENOSYS)),
	}, search(slices.Sorted(maps.Keys(byCall)), byCall)...)
	program, err := bpf.Assemble(code)
	if err != nil {
		return nil, fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	return program, nil
}

func auditArch() (uint32, error) {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64, nil
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64, nil
	}
	return 0, fmt.Errorf("no seccomp filter for %s", runtime.GOARCH)
}

// search finds a call's rules by bisection. When a filter is installed the
// kernel runs it for every call number, so its depth is start-up time.
func search(calls []uintptr, byCall map[uintptr][]Rule) []bpf.Instruction {
	const linear = 4
	if len(calls) > linear {
		half := len(calls) / 2
		lower := only(bpf.JumpLessThan, uint32(calls[half]), search(calls[:half], byCall))
		return append(lower, search(calls[half:], byCall)...)
	}
	var code []bpf.Instruction
	for _, call := range calls {
		code = append(code, only(bpf.JumpEqual, uint32(call), decide(byCall[call]))...)
	}
	return append(code, answer(Allow))
}

// decide applies the rules of one call in order.
func decide(rules []Rule) []bpf.Instruction {
	var code []bpf.Instruction
	for _, r := range rules {
		body := []bpf.Instruction{answer(r.Action)}
		if len(r.When) == 0 {
			return append(code, body...)
		}
		for _, c := range slices.Backward(r.When) {
			body = c.guard(body)
		}
		code = append(code, body...)
	}
	return append(code, answer(Allow))
}

// guard runs body when the condition holds and jumps over it otherwise.
func (c Cond) guard(body []bpf.Instruction) []bpf.Instruction {
	offset := uint32(offsetArgs + 8*c.Arg)
	if c.High {
		offset += 4
	}
	code := []bpf.Instruction{bpf.LoadAbsolute{Off: offset, Size: 4}}
	if c.Mask != ^uint32(0) {
		code = append(code, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.Mask})
	}
	test := bpf.JumpEqual
	if c.Negate {
		test = bpf.JumpNotEqual
	}
	return append(code, only(test, c.Value, body)...)
}

// only runs body when the accumulator passes the test.
func only(test bpf.JumpTest, value uint32, body []bpf.Instruction) []bpf.Instruction {
	const shortJump = 255
	if len(body) <= shortJump {
		return append([]bpf.Instruction{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(body))}}, body...)
	}
	return append([]bpf.Instruction{
		bpf.JumpIf{Cond: test, Val: value, SkipTrue: 1},
		bpf.Jump{Skip: uint32(len(body))},
	}, body...)
}

func answer(a Action) bpf.Instruction { return bpf.RetConstant{Val: uint32(a)} }
