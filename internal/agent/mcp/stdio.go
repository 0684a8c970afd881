package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	maxLine = sdk.DefaultMaxLineLength

	// firstWithoutBatches is the protocol version that dropped JSON-RPC's batches.
	firstWithoutBatches = "2025-06-18"
)

// Lines returns a transport with one message on each line. The SDK ends the
// session at a line that it cannot decode, so such a line is answered here.
func Lines(in io.Reader, out io.Writer) sdk.Transport {
	r, w := io.Pipe()
	f := &lineFilter{in: bufio.NewReader(in), out: &lineWriter{to: out}, batched: map[jsonrpc.ID]bool{}}
	go func() { w.CloseWithError(f.copyTo(w)) }()
	return &sdk.IOTransport{Reader: r, Writer: f.out, MaxLineLength: -1}
}

// lineWriter keeps the SDK's lines and the filter's apart.
type lineWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lineWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(line)
}

func (*lineWriter) Close() error { return nil }

type lineFilter struct {
	in      *bufio.Reader
	out     *lineWriter
	batches bool                // the client's version has them
	batched map[jsonrpc.ID]bool // a session uses each id once
}

func (f *lineFilter) copyTo(server io.Writer) error {
	for {
		line, readErr := f.readLine()
		var err error
		switch fault := f.check(line); {
		case len(line) == 0:
		case fault == nil:
			_, err = server.Write(append(line, '\n'))
		default:
			err = f.refuse(line, fault)
		}
		if err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

// readLine keeps only enough of a long line to show that it is too long.
func (f *lineFilter) readLine() ([]byte, error) {
	var line []byte
	for {
		part, err := f.in.ReadSlice('\n')
		if len(line) <= maxLine {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case len(line) > maxLine:
			return line, err
		default:
			return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), err
		}
	}
}

func (f *lineFilter) check(line []byte) *jsonrpc.Error {
	var raw json.RawMessage
	var err error
	if len(line) > maxLine {
		err = fmt.Errorf("the line is longer than %d MiB", maxLine>>20)
	} else if err = json.Unmarshal(line, &raw); err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the line is not JSON: " + err.Error()}
	} else if line[0] == '[' {
		err = f.checkBatch(line)
	} else {
		err = f.checkMessage(line)
	}
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: report.Shorten(err.Error())}
	}
	return nil
}

func (f *lineFilter) checkMessage(line []byte) error {
	message, err := jsonrpc.DecodeMessage(line)
	if request, ok := message.(*jsonrpc.Request); ok && request.Method == "initialize" {
		var params struct{ ProtocolVersion string }
		_ = json.Unmarshal(request.Params, &params) // the SDK answers for bad parameters
		f.batches = params.ProtocolVersion < firstWithoutBatches && slices.Contains(sdk.SupportedProtocolVersions(), params.ProtocolVersion)
	}
	return err
}

func (f *lineFilter) checkBatch(line []byte) error {
	if !f.batches {
		return errors.New("this version of the protocol has no batches; send each message on a line of its own")
	}
	var items []json.RawMessage
	if err := json.Unmarshal(line, &items); err != nil || len(items) == 0 {
		return errors.New("the batch is empty")
	}
	for _, item := range items {
		message, err := jsonrpc.DecodeMessage(item)
		if err != nil {
			return err
		}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			if f.batched[request.ID] {
				return fmt.Errorf("the id %v has been used before", request.ID.Raw())
			}
			f.batched[request.ID] = true
		}
	}
	return nil
}

// refuse answers with the line's id if it has a valid one, and else with null.
func (f *lineFilter) refuse(line []byte, fault *jsonrpc.Error) error {
	var sent struct{ ID json.RawMessage }
	if json.Unmarshal(line, &sent) != nil || bytes.IndexAny(sent.ID, `"-0123456789`) != 0 {
		sent.ID = nil
	}
	return json.NewEncoder(f.out).Encode(struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   *jsonrpc.Error  `json:"error"`
	}{"2.0", sent.ID, fault})
}
