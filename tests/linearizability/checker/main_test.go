package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

func TestModel(t *testing.T) {
	// An event is: start, end, operation, value, outcome.
	cases := []struct {
		name, history string
		sound         bool
	}{
		{"a row's life", "0 1 insert 1 ok, 2 3 update 2 ok, 4 5 read 2 ok, 6 7 delete 3 ok, 8 9 read 0 absent", true},
		{"a read during a write", "0 1 insert 1 ok, 2 5 update 2 ok, 3 4 read 1 ok", true},
		{"a stale read", "0 1 insert 1 ok, 2 3 update 2 ok, 4 5 snapshot 1 ok", false},
		{"a lost write", "0 1 upsert 1 ok, 2 3 read 0 absent", false},
		{"a retry that meets its own row", "0 1 insert 1 exists", false},
		{"an unknown write that lands late", "0 1 upsert 1 unknown, 2 3 read 0 absent, 4 5 read 1 ok", true},
		{"an unknown write that never lands", "0 1 upsert 1 unknown, 2 3 read 0 absent", true},
		{"an unknown write that lands twice", "0 1 upsert 1 unknown, 2 3 read 1 ok, 4 5 update 2 ok, 6 7 read 1 ok", false},
		{"a refused write that lands", "0 1 upsert 1 refused, 2 3 read 1 ok", false},
		{"two rows of one key", "0 1 insert 1 ok, 2 3 read 1 twice", false},
	}
	for _, c := range cases {
		var history []event
		for _, text := range strings.Split(c.history, ",") {
			var e event
			if _, err := fmt.Sscan(text, &e.Start, &e.End, &e.Operation, &e.Value, &e.Outcome); err != nil {
				t.Fatal(err)
			}
			history = append(history, e)
		}
		if porcupine.CheckOperations(model, byKey(history)[0]) != c.sound {
			t.Errorf("%s: expected linearizable = %v", c.name, c.sound)
		}
	}
}
