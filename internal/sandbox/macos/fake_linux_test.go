package macos

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// On Linux the test binary stands in for sandbox-exec and log, through links of
// those names. It confines nothing. In place of the profile's marks, a process
// carries a hash of the tag in an unused resource limit, which is inherited in
// the same way.

func init() {
	dir := filepath.Dir(os.Args[0])
	switch filepath.Base(os.Args[0]) {
	case "sandbox-exec":
		fakeSandboxExec(dir)
	case "log":
		fakeLog(dir)
	}
	fakeSystem("").takeRole(os.Args)
}

func testSystem(t *testing.T) system {
	t.Helper()
	dir := t.TempDir()
	self, err := os.Executable()
	must(t, err)
	must(t, os.Symlink(self, dir+"/sandbox-exec"))
	must(t, os.Symlink(self, dir+"/log"))
	must(t, unix.Mkfifo(dir+"/kernel", 0o600))
	return fakeSystem(dir)
}

// systemAt is the system of another process's testSystem.
func systemAt(sandboxExec string) system { return fakeSystem(filepath.Dir(sandboxExec)) }

func fakeSystem(dir string) system {
	return system{
		sandboxExec: dir + "/sandbox-exec", log: dir + "/log", processes: procTable,
		arguments: procArguments, sockets: procSockets, memory: procMemory,
		inside: func(pid int, tag string) bool {
			var limit unix.Rlimit
			return unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Max == hashOf(tag)
		},
		pathOf: func(fd uintptr) string {
			path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
			return path
		},
	}
}

func hashOf(tag string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(tag))
	return h.Sum64() >> 2
}

func procTable() ([]task, error) {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	var tasks []task
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil || len(stat) == 0 {
			continue
		}
		end := strings.LastIndexByte(string(stat), ')')
		number, name, _ := strings.Cut(string(stat[:end]), " (")
		fields := strings.Fields(string(stat[end+1:]))
		pid, _ := strconv.Atoi(number)
		parent, _ := strconv.Atoi(fields[1])
		group, _ := strconv.Atoi(fields[2])
		ticks, _ := strconv.Atoi(fields[19])
		started := booted().Add(time.Duration(ticks+1) * 10 * time.Millisecond)
		if fields[0] != "Z" && fields[0] != "X" {
			tasks = append(tasks, task{pid: pid, parent: parent, group: group, started: started, name: name, stopped: fields[0] == "T"})
		}
	}
	return tasks, err
}

var booted = sync.OnceValue(func() time.Time {
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		panic(err)
	}
	return time.Now().Add(-time.Duration(uptime.Nano()))
})

func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/", name))
	return string(text)
}

func procArguments(pid int) (args, env []string) {
	isEnd := func(r rune) bool { return r == 0 }
	return strings.FieldsFunc(procFile(pid, "cmdline"), isEnd), strings.FieldsFunc(procFile(pid, "environ"), isEnd)
}

func procMemory(pid int) int64 {
	var size, resident, shared int64
	_, _ = fmt.Sscan(procFile(pid, "statm"), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

func procSockets(pid int) (sockets []tcpSocket) {
	held := map[string]bool{}
	links, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/fd/*"))
	for _, link := range links {
		target, _ := os.Readlink(link)
		held[target] = true
	}
	port := func(address string) uint16 {
		n, _ := strconv.ParseUint(address[strings.IndexByte(address, ':')+1:], 16, 16)
		return uint16(n)
	}
	for row := range strings.Lines(procFile(pid, "net/tcp")) {
		if f := strings.Fields(row); held["socket:["+f[9]+"]"] {
			sockets = append(sockets, tcpSocket{port(f[1]), port(f[2]), f[3] == "0A"})
		}
	}
	return sockets
}

func fakeSandboxExec(dir string) {
	if complaint, err := os.ReadFile(dir + "/complaint"); err == nil {
		os.Stderr.Write(complaint)
		os.Exit(71)
	}
	text := []byte(os.Args[2])
	if os.Args[1] == "-f" {
		text, _ = os.ReadFile(os.Args[2])
	}
	tag := string(regexp.MustCompile(`with message "(.*?)"`).FindSubmatch(text)[1])
	if os.Args[1] == "-p" {
		if kernel, err := os.OpenFile(dir+"/kernel", os.O_WRONLY|unix.O_NONBLOCK, 0); err == nil {
			fmt.Fprintln(kernel, "end")
		}
		os.Exit(1)
	}
	err := os.WriteFile(dir+"/profile", text, 0o600)
	if _, absent := os.Stat(dir + "/unconfined"); err == nil && absent != nil {
		err = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: hashOf(tag), Max: hashOf(tag)})
	}
	if err == nil {
		err = syscall.Exec(os.Args[3], os.Args[3:], os.Environ())
	}
	panic(err)
}

// fakeLog reports each line written to the FIFO "kernel" as a denial: "[PID:]OPERATION TARGET".
func fakeLog(dir string) {
	if _, err := os.Stat(dir + "/no-admin"); err == nil {
		fmt.Fprintln(os.Stderr, "log: Must be admin to run 'stream' command")
		os.Exit(77)
	}
	predicate := os.Args[len(os.Args)-1]
	tag := strings.Split(predicate, `"`)[1]
	kernel, err := os.OpenFile(dir+"/kernel", os.O_RDWR, 0)
	if err == nil {
		err = os.WriteFile(dir+"/log.pid", []byte(strconv.Itoa(os.Getpid())), 0o600)
	}
	if err != nil {
		panic(err)
	}
	fmt.Printf("Filtering the log data using %q\n", predicate)
	for {
		var operation, target string
		if _, err := fmt.Fscanln(kernel, &operation, &target); errors.Is(err, io.EOF) {
			os.Exit(1)
		}
		pid, operation, named := strings.Cut(operation, ":")
		if !named {
			pid, operation = "42", pid
		}
		message := "Sandbox: sh(" + pid + ") deny(1) " + operation + " " + target + "\n" + tag
		if operation == "end" {
			message += endSuffix
		}
		quoted, _ := json.Marshal(message)
		fmt.Printf(`{"eventMessage":%s,"processID":0}`+"\n", quoted)
	}
}
