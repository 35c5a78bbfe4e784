package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/cordon/cordon"
)

func (b *bench) warm() error {
	dir := b.scratch + "/warm"
	err := errors.Join(
		command(b.scratch, "git", "init", "-q", dir),
		b.warmLibrary(dir),
		command(dir, b.cordon, "up", "bench"),
	)
	if err != nil {
		return err
	}
	defer func() { _ = command(dir, b.cordon, "down", "bench") }()
	cold := &subject{dir: dir, argv: []string{b.cordon, "run", "--", "/bin/true"}, every: 1}
	warm := &subject{dir: dir, argv: []string{b.cordon, "exec", "bench", "--", "/bin/true"}, every: 1}
	if err := measure(b.rounds, cold, warm); err != nil {
		return err
	}
	fmt.Printf("cordon run %.1f ms, cordon exec %.1f ms\n", cold.median(), warm.median())
	b.atMost("cordon exec / cordon run", warm.median()/cold.median(), 0.6)
	var listed []struct{ PID int }
	output, err := exec.Command(b.cordon, "ps", "--json").Output()
	if err = errors.Join(err, json.Unmarshal(output, &listed)); err != nil {
		return err
	}
	return b.growth("exec", listed[0].PID, func() error { return command(dir, warm.argv...) })
}

func (b *bench) warmLibrary(dir string) error {
	policy, err := cordon.Load(cordon.Options{Dir: dir})
	if err != nil {
		return err
	}
	sandbox, err := cordon.NewSandbox(policy)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	runs := []func() error{
		func() error { return exec.Command("/bin/true").Run() },
		func() error { return sandbox.Command("/bin/true").Run() },
	}
	var times [2][]time.Duration
	for range 10 * b.rounds {
		for i, run := range runs {
			start := time.Now()
			if err := run(); err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	plain, warm := median(times[0]).Seconds()*1000, median(times[1]).Seconds()*1000
	fmt.Printf("a plain spawn %.2f ms, in a Sandbox %.2f ms\n", plain, warm)
	b.atMost("what a Sandbox adds, in ms", warm-plain, 1)
	return b.growth("Sandbox", os.Getpid(), runs[1])
}

// growth compares a process and its children before and after 10,000 calls, once 1,000 have let their heaps settle.
func (b *bench) growth(name string, pid int, call func() error) error {
	var descriptors, mebibytes [2]float64
	for i, calls := range []int{1000, 10_000} {
		for range calls {
			if err := call(); err != nil {
				return err
			}
		}
		descriptors[i], mebibytes[i] = held(pid)
	}
	fmt.Printf("%s, over 10,000 calls: %.0f to %.0f descriptors, %.1f to %.1f MiB\n",
		name, descriptors[0], descriptors[1], mebibytes[0], mebibytes[1])
	b.atMost(name+": more descriptors", descriptors[1]-descriptors[0], 0)
	b.atMost(name+": memory after / before", mebibytes[1]/mebibytes[0], 1.2)
	return nil
}

// held counts the descriptors and the private memory of a process and its children.
func held(pid int) (descriptors, mebibytes float64) {
	time.Sleep(100 * time.Millisecond)
	for _, pid := range withChildren(pid) {
		// The kernel gives the number of descriptors as the folder's size, even if the folder may not be listed.
		open, _ := os.ReadDir("/proc/" + pid + "/fd")
		count := int64(len(open))
		if info, err := os.Stat("/proc/" + pid + "/fd"); err == nil {
			count = max(count, info.Size())
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		var kibibytes float64
		_, _ = fmt.Sscan(rest, &kibibytes)
		descriptors += float64(count)
		mebibytes += kibibytes / 1024
	}
	return descriptors, mebibytes
}
