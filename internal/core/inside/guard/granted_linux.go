package guard

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// grantedFiles serves a rename onto a file that has a write grant to itself. Such a file is a mount point, which the
// kernel cannot replace. So the rename becomes a write of the content, and a deletion of the source.
type grantedFiles struct {
	areas    *areas
	reporter *reporter
	writer   *writer
	judge    *judge
	versions *versions
	staging  *staging

	// unfinished has the sources that were still open for writing when they were renamed, by the granted file's path.
	unfinished map[string]*renamedFile
}

type renamedFile struct {
	*os.File
	copied hostfs.Info // its status when it was last copied
}

// serves is true if the source is an ordinary file that the command could read and delete itself.
func (g *grantedFiles) serves(from, to *Place) bool {
	if !g.areas.isGrantedFile(to) || to.hasSlash || from.hasSlash || from.Name == "" {
		return false
	}
	isWritable := g.areas.isGuardWritten(from) || (g.areas.view == nil && g.areas.isWritable(from))
	isPlain := from.Info.Kind() == unix.S_IFREG && g.versions.exists(from) && g.versions.heldAt(from) == nil
	return isWritable && isPlain && !g.areas.isGrantedFile(from) && !g.areas.rules.IsDisguised(from.Path)
}

func (g *grantedFiles) rename(from, to *Place, flags int) error {
	switch {
	case flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case flags != 0:
		return unix.EINVAL // as from a file system that cannot swap
	case g.judge.classOf(from, unix.S_IFREG).Class != protect.Free:
		return unix.EXDEV
	}
	if err := g.judge.check(from, protect.Write{Act: protect.MoveAway}); err != nil {
		return err
	}
	// The copy must not be made if the source then cannot go.
	if err := unix.Faccessat(from.Dir, ".", unix.W_OK, 0); err != nil {
		return err
	}
	hasWriter, leaseErr := from.HasWriter()
	file, err := from.Open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	source := &renamedFile{File: file}
	g.staging.flush(to.Path)
	if err := g.copy(source, to); err != nil {
		return errors.Join(err, source.Close())
	}
	g.forget(to.Path)
	g.unfinished = withKey(g.unfinished, to.Path, source)
	if !hasWriter && leaseErr == nil {
		g.forget(to.Path)
	}
	return g.writer.remove(from)
}

// copy judges the source's content as a write to the granted file.
func (g *grantedFiles) copy(source *renamedFile, to *Place) (err error) {
	source.copied, err = fstat(int(source.Fd()))
	if err != nil {
		return err
	}
	mode := source.copied.Mode & 0o777
	if g.judge.needsContent(to, unix.S_IFREG) {
		data, err := io.ReadAll(io.NewSectionReader(source, 0, held.MaxFile+1)) // Decide refuses the byte too many
		if err == nil {
			_, err = g.versions.publish(to, regularFile(data, mode))
		}
		return err
	}
	if err := g.judge.checkModify(to); err != nil {
		return err
	}
	return g.writer.overwrite(to, io.NewSectionReader(source, 0, source.copied.Size), mode)
}

// catchUp copies again each source that has been written since. Many programs flush a file only after its rename.
func (g *grantedFiles) catchUp() {
	for name, source := range g.unfinished {
		now, _ := fstat(int(source.Fd()))
		if now.Size == source.copied.Size && now.Modified == source.copied.Modified {
			continue
		}
		if err := g.writer.at(name, func(to *Place) error { return g.copy(source, to) }); err != nil {
			g.reporter.notice("the last write to " + name + " failed: " + err.Error())
		}
	}
}

func (g *grantedFiles) forget(name string) {
	if source := g.unfinished[name]; source != nil {
		_ = source.Close()
		delete(g.unfinished, name)
	}
}

// warnOfLeftovers names the files that the command has left beside a granted one, which go with the sandbox.
func (g *grantedFiles) warnOfLeftovers() {
	const mostNamed = 20
	for _, dir := range g.areas.besideFolders {
		entries, _, _ := hostfs.List(dir, mostNamed)
		for _, entry := range entries {
			name := dir + "/" + entry.Name()
			isOwn := g.areas.isSibling(name) && !g.areas.hasGuardedRoot(name) && !hostfs.IsMountedFile(name)
			if isOwn && entry.Type().IsRegular() && hostfs.Lstat(name).Size > 0 {
				g.reporter.notice(name + " was only in the sandbox; to keep such files, pass its folder to --write")
			}
		}
	}
}
