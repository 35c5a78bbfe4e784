package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	fleet            = 20
	mostPoolStartsMS = 500
)

// kubernetes times starts on the cluster of kubectl's context, and measures what many runs at once cost this machine.
func (b *bench) kubernetes() error {
	if b.podImage == "" {
		fmt.Println("kubernetes: left out: name an image with -pod-image")
		return nil
	}
	defer func() { _ = command(b.scratch, b.cordon, "clean") }()
	with := func(pool int, args ...string) []string {
		config := fmt.Sprintf("%s/pool%d.toml", b.scratch, pool)
		settings := fmt.Sprintf("backend = 'kubernetes'\nkubernetes = { image = %q, pool = %d }", b.podImage, pool)
		_ = writeFile(config, settings) // if this fails, the run says that the file is missing
		return append([]string{b.cordon, args[0], "--config", config}, args[1:]...)
	}
	for _, files := range []int{0, workFiles} {
		dir := fmt.Sprintf("%s/pods%d", b.scratch, files)
		err := errors.Join(
			os.Mkdir(dir, 0o700),
			writeSources(dir+"/src", files),
			command(dir, with(0, "up", "bench")...),
		)
		if err != nil {
			return err
		}
		// The pause lets the last pod go, and the pool fill.
		const edit = "sleep 6; date > edited"
		cold := &subject{dir: dir, every: 1, argv: with(0, "run", "true"), reset: edit}
		pooled := &subject{dir: dir, every: 1, argv: with(1, "run", "true"), reset: edit}
		execArgv := []string{b.cordon, "exec", "bench", "true"}
		warm := &subject{dir: dir, every: 1, argv: execArgv, reset: "sleep 3; date > edited"}
		err = errors.Join(
			measure(max(b.rounds/60, 1), cold, pooled, warm),
			command(dir, b.cordon, "down", "bench"),
			command(dir, b.cordon, "clean"),
		)
		if err != nil {
			return err
		}
		fmt.Printf("%d files: a new pod %.0f ms, from the pool %.0f ms (%.1f times as fast), exec %.0f ms\n",
			files, cold.median(), pooled.median(), cold.median()/pooled.median(), warm.median())
		b.atMost("a run from the pool, in ms", pooled.median(), mostPoolStartsMS)
	}
	return fleetCost(b.scratch+"/pods0", with(0, "run", "-c", "echo; read line; true"))
}

// fleetCost counts every process of this machine, and so the cluster's too if that runs here.
func fleetCost(dir string, argv []string) error {
	const spell = 30 * time.Second
	busyDuring := func(act func()) (seconds, busy float64) {
		start, before := time.Now(), busySeconds()
		act()
		return time.Since(start).Seconds(), busySeconds() - before
	}
	time.Sleep(spell / 2)
	_, empty := busyDuring(func() { time.Sleep(spell) })
	before := privateMiB()
	inputs := make([]io.Closer, fleet)
	runs := make([]*exec.Cmd, fleet)
	var err error
	took, starting := busyDuring(func() {
		outputs := make([]io.Reader, fleet)
		for i := range runs {
			runs[i] = exec.Command(argv[0], argv[1:]...)
			runs[i].Dir, runs[i].Stderr = dir, os.Stderr
			inputs[i], _ = runs[i].StdinPipe()
			outputs[i], _ = runs[i].StdoutPipe()
			err = cmp.Or(err, runs[i].Start())
		}
		for _, output := range outputs {
			_, ended := io.ReadFull(output, make([]byte, 1))
			err = cmp.Or(err, ended)
		}
	})
	if err != nil {
		return err
	}
	time.Sleep(spell / 3)
	_, idle := busyDuring(func() { time.Sleep(spell) })
	after := privateMiB()
	fmt.Printf("%d at once start in %.1f s. Each takes %.2f core-seconds to start, "+
		"and %.1f thousandths of a core when idle, and in private memory:\n",
		fleet, took, starting/fleet, 1000*(idle-empty)/spell.Seconds()/fleet)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if each := (after[name] - before[name]) / fleet; each >= 0.1 {
			fmt.Printf("  %-32s %5.1f MiB\n", name, each)
		}
	}
	return inParallel(fleet, func(i int) error { return errors.Join(inputs[i].Close(), runs[i].Wait()) })
}

func busySeconds() float64 {
	const ticksPerSecond = 100
	var user, nice, system float64
	text, _ := os.ReadFile("/proc/stat")
	_, _ = fmt.Sscanf(string(text), "cpu %f %f %f", &user, &nice, &system)
	return (user + nice + system) / ticksPerSecond
}

// privateMiB sums anonymous memory by each process's name.
func privateMiB() map[string]float64 {
	sums := map[string]float64{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		line, _ := os.ReadFile(dir + "/cmdline")
		status, _ := os.ReadFile(dir + "/status")
		name, _, _ := strings.Cut(string(line), "\x00")
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		digits, _, _ := strings.Cut(rest, "kB")
		size, _ := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		sums[filepath.Base(name)] += size / 1024
	}
	return sums
}
