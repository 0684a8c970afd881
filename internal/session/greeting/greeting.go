//go:build linux || darwin

package greeting

import (
	"crypto/sha256"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

// A session has these files in its project's folder of the state, which no command
// can read.
const (
	SocketSuffix = ".sock"
	KeySuffix    = ".key" // the owner leases it, and a caller has to know its content
)

// Message is what a session's caller sends first. The owner answers with one byte,
// and after a Refusal with the reason. That much never changes, and a listing is JSON,
// so any version can list and stop any other. The other verbs take the same program.
type Message struct {
	Verb    Verb
	Key     Key
	Program [sha256.Size]byte
}

// Key is a session's secret.
type Key [16]byte

// Verb says what follows a greeting.
type Verb byte

// The verbs.
const (
	Join Verb = 'j' // a command with all its options and callbacks
	Run  Verb = 'r' // a call.Request
	List Verb = 'l'
	Stop Verb = 's'
)

// The answers to a greeting.
const (
	Welcome = '+'
	Refusal = '-'
)

// For returns the greeting for the session whose files have this path before their suffix.
func For(session string, v Verb) ([]byte, error) {
	var key Key
	content, _ := os.ReadFile(session + KeySuffix) // the owner is ending, or will refuse
	copy(key[:], content)
	program, err := Program()
	return slices.Concat([]byte{byte(v)}, key[:], program[:]), err
}

// Enter has a running session start args. Unless ok, nothing has been started.
func Enter(session string, args []string) (c call.Conn, ok bool) {
	c, err := call.Dial(session+SocketSuffix, 0)
	if err != nil {
		return c, false
	}
	var status [1]byte
	greeting, err := For(session, Run)
	if err == nil {
		err = c.Write(greeting)
	}
	if err == nil {
		err = c.Start(args, call.Standard)
	}
	if err == nil {
		err = c.Read(status[:])
	}
	if err != nil || status[0] != Welcome {
		c.Close()
		return c, false
	}
	return c, true
}

// Self returns the path of the running program. On Linux it holds even if the file
// has been replaced.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// Program tells one build from another. The start of the file holds its build ID.
var Program = sync.OnceValues(func() (sum [sha256.Size]byte, err error) {
	path, err := Self()
	if err != nil {
		return sum, err
	}
	f, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer f.Close()
	start := make([]byte, 4096)
	if _, err := io.ReadFull(f, start); err != nil {
		return sum, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	return sha256.Sum256(strconv.AppendInt(start, size, 10)), err
})
