// Package clean serves `cordon clean`. It drops what runs have left in the state directory, and spares any run that is
// starting or going. Survey makes a Plan to show the user, and Apply carries it out.
package clean

import (
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo"
	"github.com/cordon/cordon/internal/feature/wasmcache"
)

// Plan is what a clean is about to drop.
type Plan struct {
	// Runs has the newest first. Bytes is the size of what they have saved.
	Runs  []journal.Run
	Bytes int64
	// Losses has a line for each workspace with held writes, and then for each run with the only copy of something.
	Losses []string
	Homes  int

	stateDir, homesDir string
	// workspaces has the folder name of each workspace that has records or a home.
	workspaces []string
	// held has the held writes of each records folder.
	held map[string][]*held.Write
}

// Survey finds what can be dropped. It changes nothing.
func Survey(stateDir string) *Plan {
	p := &Plan{stateDir: stateDir, homesDir: hostfs.Resolve(path.Join(stateDir, layout.HomesDir)).Path}
	recordsDirs := journal.RecordsDirs(stateDir)
	isBusy := map[string]bool{}
	for _, run := range journal.Runs(recordsDirs...) {
		if run.IsBusy() {
			isBusy[path.Base(run.RecordsDir)] = true
			continue
		}
		p.Runs = append(p.Runs, run)
		if hostfs.Lstat(run.Dir()).Mode == 0 {
			continue
		}
		p.Bytes += undo.SizeOf(run)
		if loss := undo.DescribeLoss(run); loss != "" {
			p.Losses = append(p.Losses, loss)
		}
	}
	runLosses := p.Losses
	p.Losses, p.held = nil, map[string][]*held.Write{}
	for _, recordsDir := range recordsDirs {
		p.workspaces = append(p.workspaces, path.Base(recordsDir))
		if !isBusy[path.Base(recordsDir)] {
			p.surveyHeld(recordsDir)
		}
	}
	p.Losses = append(p.Losses, runLosses...)
	homes, _, _ := hostfs.List(p.homesDir, 0)
	for _, home := range homes {
		p.workspaces = append(p.workspaces, home.Name())
		if !isBusy[home.Name()] {
			p.Homes++
		}
	}
	slices.Sort(p.workspaces)
	p.workspaces = slices.Compact(p.workspaces)
	return p
}

// Dropped is what a clean has dropped.
type Dropped struct {
	Runs, Homes, Held int
	// Pods counts the pooled pods that were ended.
	Pods int
	// Kept has the homes that are in use.
	Kept  []string
	Notes []string
}

// Apply drops what the plan lists. It spares any run that has begun since the survey.
func (p *Plan) Apply() (dropped Dropped, err error) {
	dropped.Runs, err = runlog.Clean(p.Runs)
	for recordsDir, writes := range p.held {
		err = errors.Join(err, dropHeld(recordsDir, writes, &dropped))
	}
	for _, name := range p.workspaces {
		err = errors.Join(err, p.dropWorkspace(name, &dropped))
	}
	err = errors.Join(err, wasmcache.In(p.stateDir).Clear())
	dropped.Pods = kubernetes.Drain(p.stateDir)
	return dropped, err
}

const trashPrefix = "dropped-"

// dropWorkspace drops a workspace's home and cache, unless a run is using them. Deleting a home takes long, so it only
// moves them aside while it keeps runs from starting, and deletes them afterwards.
func (p *Plan) dropWorkspace(name string, dropped *Dropped) error {
	home := path.Join(p.homesDir, name)
	recordsDir := journal.RecordsDirNamed(p.stateDir, name)
	hasHome := hostfs.Lstat(home).Mode != 0
	var trash []string
	// If this process is killed, a later clean takes the trash for another workspace's folder, and drops it.
	discard := func(dir, beside string) error {
		to := path.Dir(beside) + "/" + trashPrefix + rand.Text()
		err := os.Rename(dir, to) //nolint:forbidigo // both names are in the state directory, above any sandbox's home
		if err == nil {
			trash = append(trash, to)
		} else if hostfs.IsAbsent(err) {
			return nil
		}
		return err
	}
	isIdle, err := runlog.IfIdle(recordsDir, func() error {
		var recordsDirErr error
		if strings.HasPrefix(name, trashPrefix) {
			recordsDirErr = discard(recordsDir, recordsDir)
		} else if !undo.HasUnfinished(recordsDir) {
			recordsDirErr = discard(journal.CacheDir(recordsDir), recordsDir)
		}
		held.RemoveStandInList(recordsDir)
		return errors.Join(discard(home, home), recordsDirErr, journal.RemoveRecordsDir(recordsDir))
	})
	for _, dir := range trash {
		err = errors.Join(err, hostfs.RemoveAll(dir))
	}
	if hasHome && isIdle {
		dropped.Homes++
	} else if hasHome {
		dropped.Kept = append(dropped.Kept, home)
	}
	return err
}
