package layout

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A workspace must not be able to slow each start with a heap of large files. What is past a bound counts as secret.
const (
	largestRead   = 16 << 20
	mostBytesRead = 64 << 20
)

// secretFile is a file that a command must not see.
type secretFile struct {
	path   string
	info   hostfs.Info
	format paths.Format
	// shown is its placeholder copy, or nil.
	shown []byte
	// links has the names that lead to it through symbolic links.
	links []string
}

// inspector decides whether files hold secrets. It serves for one search, and changes nothing in its planner.
type inspector struct {
	p       *planner
	cache   *search.Cache
	indexes search.Indexes
	// credentials differs between runs that have different credentials.
	credentials string
	bytesRead   int64
}

func (p *planner) newInspector(cache *search.Cache) *inspector {
	digest := sha256.New()
	fmt.Fprintln(digest, parentsFirst(p.secrets.Placeholders), p.secrets.Disguiser == nil)
	for _, swap := range p.secrets.Swaps {
		fmt.Fprintln(digest, swap.Real)
	}
	return &inspector{
		p: p, cache: cache, indexes: search.Indexes{},
		credentials: string(digest.Sum(nil)[:4]), // too short to confirm a guess at a secret
	}
}

func (p *planner) recordsDir() string {
	if p.Host.StateDir() == "" {
		return ""
	}
	return journal.RecordsDir(p.Host.StateDir(), p.Origin)
}

const yes = "yes"

// inspect returns the file that a name leads to, or nil if a command may see it.
func (in *inspector) inspect(name string, format paths.Format) *secretFile {
	if format == paths.NoFormat || in.p.isAskedFor(name) {
		return nil
	}
	file := &secretFile{path: name, format: format}
	if file.info, _ = hostfs.Peek(name); file.info.Kind() != unix.S_IFREG {
		place := hostfs.Resolve(name)
		if place.Barrier != "" {
			return in.behindBarrier(file)
		}
		if len(place.Links) > 0 {
			file.path, file.links = place.Path, []string{name}
		}
		file.info, _ = hostfs.Peek(file.path)
	}
	if in.p.isAskedFor(file.path) || !in.p.scope.shows(file.path) {
		return nil
	}
	// The target's own name says best how to read it.
	if target := *file; file.links != nil {
		if target.format = in.p.formatOf(file.path); target.format != paths.NoFormat && in.isSecret(&target) {
			return &target
		}
	}
	if !in.isSecret(file) {
		return nil
	}
	return file
}

// behindBarrier inspects a file in a locked folder. A link there could lead anywhere, so it counts as a secret.
func (in *inspector) behindBarrier(file *secretFile) *secretFile {
	file.info, _ = hostfs.Look(file.path)
	if file.info.Kind() == unix.S_IFLNK || in.isSecret(file) {
		return file
	}
	return nil
}

// costOfFile is about how many names could be listed in the time that it takes to read and parse a file.
const costOfFile = 100

func (in *inspector) isSecret(file *secretFile) bool {
	if kind := file.info.Kind(); kind != unix.S_IFREG {
		return kind == unix.S_IFIFO // password managers serve .env files that way
	}
	read := sync.OnceValues(func() ([]byte, error) { return in.read(file) })
	if in.isHarmless(file, read) || (in.isTracked(file, read) && !in.p.memory().IsDoubted(file.path)) {
		return false
	}
	content, err := read()
	return err != nil || !in.p.memory().IsWritten(file.path, content)
}

func (in *inspector) read(file *secretFile) ([]byte, error) {
	if file.info.Size > largestRead || in.bytesRead > mostBytesRead {
		return nil, unix.EFBIG
	}
	in.bytesRead += file.info.Size
	return readReal(file.path, largestRead)
}

// readReal follows no link, as another sandbox may be swapping one in.
func readReal(name string, limit int64) (content []byte, err error) {
	err = hostfs.With(name, false, func(entry hostfs.Entry) error {
		content, err = entry.Read(limit)
		return err
	})
	return content, err
}

// isHarmless sets the file's placeholder copy if it is not.
func (in *inspector) isHarmless(file *secretFile, read func() ([]byte, error)) bool {
	const copyMark, largestKept = "=", 64 << 10
	question := "harmless " + strconv.Itoa(int(file.format)) + file.path
	answer := in.cache.Answer(question, in.credentials, func() (string, int) {
		content, err := read()
		switch cost := costOfFile + len(content)/8; {
		case (err == nil && in.disguise(file, content)) || isArchive(file):
			return yes, cost
		case file.shown == nil || len(file.shown) > largestKept || in.p.secrets.appearIn(file.shown):
			return "", 0
		default:
			return copyMark + string(file.shown), cost
		}
	}, file.info)
	if shown, isCopy := strings.CutPrefix(answer, copyMark); isCopy {
		file.shown = append([]byte{}, shown...)
	}
	return answer == yes
}

func (in *inspector) isTracked(file *secretFile, read func() ([]byte, error)) bool {
	index := in.indexes.For(path.Dir(file.path))
	if index.Info.Mode == 0 || in.p.isInGitDir(file.path) {
		return false
	}
	return yes == in.cache.Answer("tracked "+file.path, index.Top, func() (string, int) {
		const bytesPerCost = 512
		content, err := read()
		switch cost := costOfFile + int(index.Info.Size/bytesPerCost); {
		case err != nil:
			return "", 0
		case index.Has(file.path, content):
			return yes, cost
		default:
			return "", cost
		}
	}, file.info, index.Info)
}

// disguise sets a file's placeholder copy, if one can be made, unless the file is harmless.
func (in *inspector) disguise(file *secretFile, content []byte) (isHarmless bool) {
	secrets := in.p.secrets
	var shown []byte
	var hidden []string
	switch {
	case in.p.isReflog(file.path):
		shown = hideLogins(content)
	case len(content) > paths.MaxCredentialFile:
		// A bundle of certificates may be this large, and so may a file that is called .key for another reason.
		isKeyFile := file.format == paths.KeyFormat && slices.Contains([]string{".key", ".pem"}, path.Ext(file.path))
		return isKeyFile && !bytes.Contains(content, []byte("PRIVATE KEY"))
	case secrets.Disguiser == nil:
		// Git must work, so its config is hidden only for the two usual kinds of token.
		hasHeader := bytes.Contains(bytes.ToLower(content), []byte("extraheader"))
		return file.format == paths.GitConfigFormat && !hasHeader && bytes.Equal(hideLogins(content), content)
	default:
		shown, hidden = secrets.Disguiser.Disguise(file.format, content, in.p.standInFor(file.path))
	}
	file.shown = append([]byte{}, secrets.Hide(string(shown))...)
	return len(hidden) == 0 && bytes.Equal(file.shown, content)
}

// standInFor leaves a value as it is if a sandbox has written it to that file.
func (p *planner) standInFor(name string) StandIn {
	return func(key, value string) (shown string, found bool) {
		if shown, found := p.secrets.standIn(key, value); found {
			return shown, true
		}
		return value, key != "" && p.memory().HasSetting(name, key, value)
	}
}

// isArchive reports whether a file is too large to be read, and is a zip archive, as Keynote's .key files are.
func isArchive(file *secretFile) bool {
	if file.format != paths.KeyFormat || file.info.Size <= largestRead {
		return false
	}
	var start [4]byte
	_ = hostfs.With(file.path, false, func(entry hostfs.Entry) error {
		opened, err := entry.Open(unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer opened.Close()
		_, err = opened.Read(start[:])
		return err
	})
	return string(start[:]) == "PK\x03\x04"
}
