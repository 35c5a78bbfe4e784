package transfer

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// Original is the host's end of the transfers to one sandbox. It is not safe for concurrent use.
type Original struct {
	places Places
	rules  []link.Rule
	// sent has the state in which each writable path was sent.
	sent map[string]state
	// listings has, for each git index that was sent, the state of what it lists.
	listings map[string]state
	// stamps has each path that the sandbox has.
	stamps map[string]stamp
	// only, unless it is nil, has the paths that the sandbox may get. See Repeat.
	only map[string]stamp

	// Recheck, if it is set, fails once a new plan would hide more than this one does.
	// Send calls it before any path that is newer than its last answer.
	Recheck func() error
	checked time.Time
	// Patience, unless it is 0, is how long to wait for another run that holds the workspace's lock.
	Patience time.Duration
}

func newOriginal(places Places, rules []link.Rule) *Original {
	return &Original{
		places: places, rules: rules,
		sent: map[string]state{}, listings: map[string]state{}, stamps: map[string]stamp{},
	}
}

// Measure takes a plan's mounts and rules. It fails if the files are too much to copy, and reads none.
func Measure(mounts []link.Mount, rules []link.Rule) (*Original, error) {
	o := newOriginal(PlacesOf(mounts), rules)
	return o, o.places.walk(inPlace, reach.Read, new(budget).spendOn)
}

func (b *budget) spendOn(f found) error {
	if f.isWanted && b.spend(f.path, sizeOf(f.info)) != nil {
		const format = "the files to copy come to %w, at %s; hide a large folder with --deny-read, or grant less"
		return fmt.Errorf(format, errTooMuch, f.path)
	}
	return nil
}

func inPlace(name string) string { return name }

// Send writes, for Receive, what the sandbox lacks. The workspace's records say which repositories a sandbox made.
func (o *Original) Send(to io.Writer, recordsDir string) error {
	out, buffer := bufio.NewWriterSize(to, bufferSize), make([]byte, bufferSize)
	rules := protect.New(o.rules, recordsDir)
	gone := maps.Clone(o.stamps)
	var own []string
	var spent budget
	o.checked = time.Time{}
	err := o.places.walk(inPlace, reach.Read, func(f found) error {
		if err := o.recheck(f.info); err != nil {
			return err
		}
		switch base := path.Base(f.path); {
		case !f.isWanted:
			delete(gone, f.path)
			return o.sendPlaceholder(out, f)
		case !canTravel(f.info.Mode), isGitLock(f), !o.maySend(f):
			return nil
		case base == "HEAD" && rules.IsMade(parent(f.path)):
			own = append(own, parent(f.path))
		case base == ".git" && f.info.Kind() == unix.S_IFREG && rules.IsMade(f.path):
			own = append(own, f.path)
		}
		if err := spent.spendOn(f); err != nil {
			return err
		}
		err := o.sendOne(out, f, buffer)
		if isOutOfReach(err) {
			return nil
		}
		delete(gone, f.path)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(gone))) {
		o.forget(name)
		_ = record{verb: remove, path: name}.write(out) // Flush has the error
	}
	for _, name := range own {
		_ = record{verb: made, path: name}.write(out)
	}
	_ = record{verb: end}.write(out)
	return out.Flush()
}

// recheck goes by the time of a change, which a rename sets too.
func (o *Original) recheck(info hostfs.Info) error {
	changed, now, margin := time.Unix(0, info.Changed), time.Now(), 2*longestTick
	if changed.Nanosecond() == 0 {
		margin = coarsestTime
	}
	// A time in the future comes from another machine's clock, and says nothing.
	isNewer := changed.After(o.checked.Add(-margin)) && changed.Before(now.Add(coarsestTime))
	if o.Recheck == nil || (!isNewer && !o.checked.IsZero()) {
		return nil
	}
	o.checked = now
	return o.Recheck()
}

func (o *Original) maySend(f found) bool {
	if o.only == nil {
		return true
	}
	if _, hasFolder := o.stamps[parent(f.path)]; !hasFolder && !o.places.isFixed(f.path) {
		return false
	}
	earlier := o.only[f.path]
	return earlier.Info == f.info || (earlier.Kind() == unix.S_IFDIR && f.info.Kind() == unix.S_IFDIR)
}

// isGitLock is true for a lock that git holds on the host. In a copy, nothing would release it.
func isGitLock(f found) bool {
	return f.info.Kind() == unix.S_IFREG && path.Ext(f.path) == ".lock" && gitDirOf(f.path) != ""
}

// sendPlaceholder sends an empty file or folder for a hidden path, so that the sandbox has something to mount on.
func (o *Original) sendPlaceholder(out *bufio.Writer, f found) error {
	r := record{verb: put, mode: unix.S_IFREG | 0o444, path: f.path}
	if f.info.Kind() == unix.S_IFDIR {
		r.mode = unix.S_IFDIR | 0o755
	}
	if o.stamps[f.path].Mode == r.mode {
		return nil
	}
	o.stamps[f.path] = stamp{Info: hostfs.Info{Mode: r.mode}}
	return r.write(out)
}

func (o *Original) sendOne(out *bufio.Writer, f found, buffer []byte) error {
	had, isThere := o.stamps[f.path]
	if had.Info == f.info && !had.IsFresh {
		return nil
	}
	now, was := stampOf(f.info), o.sent[f.path]
	// A file that has only just changed, or has come back, is most often what the sandbox has.
	isSameAge := had.Modified == now.Modified && had.Size == now.Size
	if isThere && was.mode == plainMode(f.info.Mode) && (was.isDir() || isSameAge) {
		if err := o.read(f, nil, buffer); err != nil || o.sent[f.path] == was {
			o.stamps[f.path] = now
			return err
		}
	}
	err := o.read(f, out, buffer)
	if err == nil {
		o.stamps[f.path] = now
	}
	return err
}

// read notes what a path holds, and writes its record unless out is nil.
func (o *Original) read(f found, out *bufio.Writer, buffer []byte) error {
	r, content, err := f.open()
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", f.path, err)
	}
	defer content.Close()
	to := io.Discard
	if out != nil {
		to = out
		if err := r.write(out); err != nil {
			return err
		}
	}
	if !o.places.isWritable(f.path) {
		return copyExactly(to, content, r.size, buffer)
	}
	if !isIndex(f.path, r.mode) || r.size > protect.Index.MaxSize() {
		delete(o.listings, f.path)
		o.sent[f.path], err = stateOf(r, content, to, buffer)
		return err
	}
	var index bytes.Buffer
	o.sent[f.path], err = stateOf(r, content, io.MultiWriter(to, &index), buffer)
	o.listings[f.path] = listing(f.path, &index)
	return err
}
