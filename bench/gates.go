package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cordon/cordon"
)

// The targets.
const (
	mostCheckMicros      = 100
	leastSanitizedMBPerS = 300
)

func (b *bench) gates() error {
	dir := b.scratch + "/gates"
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return errors.Join(b.checks(dir), b.execs(dir), b.trusted(dir), b.sanitizing())
}

func (b *bench) checks(dir string) error {
	policy, err := cordon.Load(cordon.Options{Dir: dir, Workspace: dir})
	if err == nil {
		policy, err = policy.With(cordon.Set("commands.deny", "@dangerous"))
	}
	for _, script := range []string{
		"git status",
		`git add -A && git commit -m "fix: it" && npm test 2>&1 | tail -n 20`,
		"rm -rf build && find . -name '*.o' -exec rm {} +",
	} {
		var times []time.Duration
		for i := 0; i < 20*b.rounds && err == nil; i++ {
			start := time.Now()
			err = policy.Check(script)
			times = append(times, time.Since(start))
		}
		if err != nil {
			return err
		}
		micros := median(times).Seconds() * 1e6
		b.check(fmt.Sprintf("µs to check %.30s", script), micros, micros < mostCheckMicros, "<", mostCheckMicros)
	}
	return nil
}

func (b *bench) execs(dir string) error {
	const count = 500
	script := fmt.Sprintf("for i in $(seq %d); do /bin/true a b c; done", count)
	plain := &subject{dir: dir, every: 1, argv: []string{b.cordon, "run", "--workspace", ".", "-c", script}}
	withRules := []string{b.cordon, "run", "--workspace", ".", "--deny-command", "@dangerous", "-c", script}
	ruled := &subject{dir: dir, every: 1, argv: withRules}
	if err := measure(max(b.rounds/20, 1), plain, ruled); err != nil {
		return err
	}
	fmt.Printf("an exec under rules: %.2f times one without, %.0f µs more\n",
		ruled.median()/plain.median(), (ruled.median()-plain.median())*1000/count)
	return nil
}

// trusted times a start in two workspaces that are alike, except that one is approved.
func (b *bench) trusted(dir string) error {
	const setup = `git init -q .$0; cd .$0; mkdir .claude $(seq 200); echo 'limits.nofile = 512' > cordon.toml
		for i in $(seq 10); do
			echo "{\"command\": \"sh $i/hook.sh\"}" > .claude/$i.json; echo true > $i/hook.sh
		done`
	var subjects []*subject
	for _, name := range []string{"/plain", "/approved"} {
		subjects = append(subjects, &subject{dir: dir + name, every: 1, argv: []string{b.cordon, "run", "--", "true"}})
		if err := command(dir, "sh", "-ec", setup, name); err != nil {
			return err
		}
	}
	err := errors.Join(command(dir+"/approved", b.cordon, "trust", "--yes"), measure(b.rounds/2, subjects...))
	if err != nil {
		return err
	}
	fmt.Printf("a start with 21 approved files: %.2f times one with none\n", subjects[1].median()/subjects[0].median())
	return nil
}

func (b *bench) sanitizing() error {
	source, err := sourceText()
	if err != nil {
		return err
	}
	repeated := func(text string) []byte { return bytes.Repeat([]byte(text), sampleBytes/len(text)) }
	for _, input := range []struct {
		name string
		data []byte
	}{
		{"source", source},
		{"a coloured log", repeated("\x1b[32mok\x1b[0m   example.test/some/package/name   " +
			"0.012s   coverage: 81.0% of statements\r\n")},
		{"Russian and Chinese", repeated("Это обычный текст, без скрытых знаков. 这是一段普通的文字，没有隐藏的字符。\n")},
		{"Persian and emoji", repeated("این یک متن ساده است که می\u200cخواهم آن را برای شما بخوانم 👩\u200d💻\n")},
	} {
		var speeds []float64
		for range 3 {
			speed, _, err := b.filter("sanitize", input.data, 512<<20)
			if err != nil {
				return err
			}
			speeds = append(speeds, speed)
		}
		speed := median(speeds)
		b.check("sanitize of "+input.name+", MB/s", speed, speed >= leastSanitizedMBPerS, ">=", leastSanitizedMBPerS)
	}
	return nil
}
