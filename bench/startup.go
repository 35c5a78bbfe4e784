package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// The targets.
const (
	mostOverBubblewrap = 1.5
	leastUnderSrt      = 40
	mostResidentMiB    = 25
)

const manyFiles = 100_000

type workspace struct {
	name                    string
	cordon, bubblewrap, srt *subject
}

func (b *bench) startUp() error {
	scratch, cordon, rounds := b.scratch, b.cordon, b.rounds
	empty, err := newWorkspace(scratch, cordon, 0)
	if err != nil {
		return err
	}
	large, err := newWorkspace(scratch, cordon, manyFiles)
	if err != nil {
		return err
	}
	err = measure(rounds, empty.cordon, empty.bubblewrap, large.cordon, large.bubblewrap, empty.srt, large.srt)
	if err != nil {
		return err
	}
	resident, err := residentMiB(cordon, large.cordon.dir)
	if err != nil {
		return err
	}
	b.reportStartUp(empty, large, resident)
	return nil
}

func newWorkspace(scratch, cordon string, files int) (*workspace, error) {
	dir := filepath.Join(scratch, "files-"+strconv.Itoa(files))
	settings := dir + ".json"
	err := errors.Join(exec.Command("git", "init", "-q", dir).Run(), os.WriteFile(settings, []byte(`{
		"network": {"allowedDomains": ["example.com"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`), 0o600))
	for i := 0; i < files && err == nil; i++ {
		folder := filepath.Join(dir, strconv.Itoa(i/10_000), strconv.Itoa(i/100))
		err = errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), nil, 0o600))
	}
	return &workspace{
		name:   strconv.Itoa(files) + " files",
		cordon: &subject{dir: dir, every: 1, argv: []string{cordon, "run", "--allow", "example.com", "--", "true"}},
		bubblewrap: &subject{dir: dir, every: 1, argv: []string{
			"bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/",
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", dir, dir, "--", "true",
		}},
		srt: &subject{dir: dir, every: 20, argv: []string{"srt", "-s", settings, "-c", "true"}},
	}, err
}

func (b *bench) reportStartUp(empty, large *workspace, resident float64) {
	for _, w := range []*workspace{empty, large} {
		fmt.Printf("%s: cordon %.2f ms, bubblewrap %.2f ms, srt %.0f ms\n",
			w.name, w.cordon.median(), w.bubblewrap.median(), w.srt.median())
	}
	for _, w := range []*workspace{empty, large} {
		under := w.srt.median() / w.cordon.median()
		b.atMost("cordon / bubblewrap, "+w.name, w.cordon.median()/w.bubblewrap.median(), mostOverBubblewrap)
		b.check("srt / cordon, "+w.name, under, under >= leastUnderSrt, ">=", leastUnderSrt)
	}
	b.check("resident MiB, supervisor and init", resident, resident < mostResidentMiB, "<", mostResidentMiB)
}
