package fspath

import (
	"reflect"
	"slices"
	"sync"
)

// Memo keeps the last few results of one function, each with everything that the
// function saw of the disk. A result is used again only after all of that has been
// found unchanged, so it is never older than the call that gets it.
// The function must read the disk only through this package, and use no Memo itself.
//
// The zero value is ready to use, and a nil Memo keeps nothing.
type Memo[Input, Result any] struct {
	mu   sync.Mutex
	kept []*memoized[Input, Result] // the latest first
}

type memoized[Input, Result any] struct {
	input  Input
	result Result
	seen   *trace
}

// Get returns what compute would. The input holds all else that it depends on.
// Neither the input nor the result may be changed afterwards.
func (m *Memo[Input, Result]) Get(input Input, compute func() (Result, error)) (Result, error) {
	if m == nil {
		return compute()
	}
	old := m.find(input)
	if old != nil && old.seen.stillTrue() {
		return old.result, nil
	}
	seen, ok := beginTrace()
	if !ok {
		return compute()
	}
	result, err := compute()
	if complete := seen.end(); complete && err == nil {
		m.replace(old, &memoized[Input, Result]{input, result, seen})
	}
	return result, err
}

func (m *Memo[Input, Result]) find(input Input) *memoized[Input, Result] {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, kept := range m.kept {
		if reflect.DeepEqual(kept.input, input) {
			return kept
		}
	}
	return nil
}

func (m *Memo[Input, Result]) replace(old, latest *memoized[Input, Result]) {
	const most = 4
	m.mu.Lock()
	defer m.mu.Unlock()
	others := slices.DeleteFunc(m.kept, func(kept *memoized[Input, Result]) bool { return kept == old })
	m.kept = slices.Insert(others[:min(len(others), most-1)], 0, latest)
}
