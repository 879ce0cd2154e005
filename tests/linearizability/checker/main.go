// Command check-history says whether a history of operations on rows is linearizable. If it is
// not, the search is drawn in key-N.html for each key that is at fault.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

// event is Event of clients.py.
type event struct {
	Operation, Outcome string
	Key, Value         int64
	Start              int64 `json:"start_ns"`
	End                int64 `json:"end_ns"`
}

const absent = int64(0) // The state of a row is its value, and no value is 0.

func (e event) isRead() bool { return e.Operation == "read" || e.Operation == "snapshot" }

// apply gives the outcome that an operation has on a row, and the row after it.
func (e event) apply(row int64) (string, int64) {
	switch {
	case e.Operation == "insert" && row != absent:
		return "exists", row
	case e.Operation == "insert" || e.Operation == "upsert":
		return "ok", e.Value
	case row == absent:
		return "absent", row
	case e.Operation == "update":
		return "ok", e.Value
	case e.Operation == "delete":
		return "ok", absent
	}
	return "ok", row
}

var model = porcupine.Model{
	Init: func() any { return absent },
	Step: func(state, input, _ any) (bool, any) {
		e := input.(event)
		outcome, row := e.apply(state.(int64))
		return e.Outcome == "unknown" || e.Outcome == outcome && (!e.isRead() || e.Value == row), row
	},
	DescribeOperation: func(input, _ any) string {
		e := input.(event)
		return fmt.Sprint(e.Operation, " ", e.Value, ": ", e.Outcome)
	},
}

// byKey leaves out what says nothing. A write of unknown outcome never returns, so it may take
// effect at any later time, or after everything else, which is as good as never.
func byKey(history []event) map[int64][]porcupine.Operation {
	keys := map[int64][]porcupine.Operation{}
	for _, e := range history {
		if e.Outcome == "refused" || e.Outcome == "unknown" && e.isRead() {
			continue
		}
		if e.Outcome == "unknown" {
			e.End = math.MaxInt64
		}
		keys[e.Key] = append(keys[e.Key], porcupine.Operation{Input: e, Call: e.Start, Return: e.End})
	}
	return keys
}

func main() {
	var history []event
	text, err := os.ReadFile(os.Args[1])
	if err == nil {
		err = json.Unmarshal(text, &history)
	}
	if err != nil {
		log.Fatal(err)
	}
	keys, sound := byKey(history), 0
	for key, operations := range keys {
		result, search := porcupine.CheckOperationsVerbose(model, operations, time.Minute)
		if result == porcupine.Ok {
			sound++
			continue
		}
		path := fmt.Sprintf("key-%d.html", key)
		fmt.Printf("key %d: %s; see %s\n", key, result, path)
		if err := porcupine.VisualizePath(model, search, path); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("Porcupine: %d of %d keys are linearizable, in %d operations\n", sound, len(keys),
		len(history))
	if sound == 0 || sound < len(keys) {
		os.Exit(1)
	}
}
