package testenv

import (
	"errors"
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// Check runs a property test from a fixed seed, unless -rapid.seed gives another. The quick suite tries fewer cases.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if WantsSlow() {
		check(t, "1000", property)
	} else {
		check(t, "200", property)
	}
}

// CheckSlowly is Check with fewer cases, for a property that starts programs. The quick suite tries only ten.
func CheckSlowly(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if WantsSlow() {
		check(t, "100", property)
	} else {
		check(t, "10", property)
	}
}

var seedGiven = sync.OnceValue(func() bool { return flag.Lookup("rapid.seed").Value.String() != "0" })

// flagsLock is for parallel tests. They set the same values, unless a package mixes Check and CheckSlowly among them.
var flagsLock sync.Mutex

func check(t *testing.T, cases string, property func(*rapid.T)) {
	t.Helper()
	if !seedGiven() {
		flagsLock.Lock()
		err := errors.Join(
			flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", cases), flag.Set("rapid.nofailfile", "true"),
		)
		flagsLock.Unlock()
		if err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}
