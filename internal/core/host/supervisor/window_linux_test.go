package supervisor_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const readerFlag = "-read-until-masked"

// The test binary is also the reader inside.
func init() {
	if len(os.Args) == 4 && os.Args[1] == readerFlag {
		fmt.Print("ready\x00")
		fmt.Print(int64(readUntilMasked(os.Args[2], os.Args[3])))
		os.Exit(0)
	}
}

// readUntilMasked reads a file as fast as it can, until that shows a key with a placeholder. It returns the time from
// the first read that got the secret to the first that did not.
func readUntilMasked(name, key string) (window time.Duration) {
	var first time.Time
	for {
		content, _ := os.ReadFile(name)
		isReal := bytes.Contains(content, []byte("CANARY"))
		switch {
		case isReal && first.IsZero():
			first = time.Now()
		case !isReal && !first.IsZero() && window == 0:
			window = time.Since(first)
		}
		if !isReal && bytes.Contains(content, []byte(key)) {
			return window
		}
	}
}

// BenchmarkMaskWindow reports how often a command that waits for the user's new file gets the secret, and for how long
// it then has it. Run it with -benchtime 300x.
func BenchmarkMaskWindow(b *testing.B) {
	needWalls(b)
	write := func(name, text string, pause time.Duration) {
		file, err := os.Create(name)
		if err != nil {
			b.Fatal(err)
		}
		defer file.Close()
		time.Sleep(pause)
		_, _ = file.WriteString(text)
	}
	rename := func(name, text string) {
		next := path.Join(name, "../../outside/next")
		write(next, text, 0)
		_ = os.Rename(next, name)
	}
	b.Run("written", func(b *testing.B) { measureWindow(b, "", func(name, text string) { write(name, text, 0) }) })
	b.Run("written-10ms-later", func(b *testing.B) {
		measureWindow(b, "", func(name, text string) { write(name, text, 10*time.Millisecond) })
	})
	b.Run("renamed", func(b *testing.B) { measureWindow(b, "", rename) })
	b.Run("replaced", func(b *testing.B) { measureWindow(b, ".env", rename) })
}

// measureWindow puts a new file in each round, unless it is given one to replace.
func measureWindow(b *testing.B, replaced string, put func(name, text string)) {
	s := newSite(b)
	self, _ := os.Executable()
	s.onHost("cp " + self + " reader; echo " + secretLine + " > .env")
	sh := s.startShell()
	s.onHost("cp .env first.env")
	sh.awaitMasked("first.env", "API_TOKEN")
	var windows []time.Duration
	for round := 0; b.Loop(); round++ {
		key := "ROUND" + strconv.Itoa(round) + "_"
		name := s.root + "/ws/" + cmp.Or(replaced, key+".env")
		sh.inside(strings.Join([]string{"./reader", readerFlag, name, key}, " ")) // this returns at "ready"
		put(name, key+secretLine+"\n")
		answer, _ := sh.answers.ReadString(0)
		if window, _ := strconv.Atoi(strings.TrimSuffix(answer, "\x00")); window > 0 {
			windows = append(windows, time.Duration(window))
		}
	}
	b.ReportMetric(100*float64(len(windows))/float64(b.N), "%-read")
	slices.Sort(windows)
	if len(windows) > 0 {
		b.ReportMetric(float64(windows[len(windows)/2].Microseconds()), "median-µs")
		b.ReportMetric(float64(windows[len(windows)-1].Microseconds()), "worst-µs")
	}
}
