package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Hook returns the path of a program that reads one event as JSON and prints the
// answer. After an error its status is the one that blocks the tool call.
func Hook[Event, Answer any](l *Launch, answer func(context.Context, Event, Env) (Answer, error)) string {
	return l.Handle(client.Hook, func(ctx context.Context, r remote.Request) (remote.Process, error) {
		const maxEvent = 256 << 20 // an event can hold the whole of a file
		var event Event
		var reply Answer
		err := json.NewDecoder(io.LimitReader(r.Files[0], maxEvent)).Decode(&event)
		if err != nil {
			err = fmt.Errorf("read %s's event: %w", l.Agent.Title, err)
		} else if reply, err = answer(ctx, event, r.Env); err == nil {
			err = json.NewEncoder(r.Files[1]).Encode(reply)
		}
		if err != nil {
			fmt.Fprintln(r.Files[2], "deadbolt:", err)
			return remote.Ended{Code: client.HookBlocks}, nil
		}
		return remote.Ended{}, nil
	})
}
