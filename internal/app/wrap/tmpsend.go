package wrap

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/warm"
)

// The files travel through tar in the sandbox, so that a path there is only ever opened with a command's own rights.

const (
	// tmpMark tells a sandbox that has had the files from one that has started anew.
	tmpMark = "/tmp/.cordon-files"
	// statusNew is pushScript's for such a sandbox, unless $1 says that all the files follow. The rest are to delete.
	statusNew  = 3
	pushScript = `[ "$1" = all ] || [ -e ` + tmpMark + ` ] || exit 3
[ "$1" = none ] && exit
shift; [ $# = 0 ] || rm -f "$@"
exec tar -xmof - -C /`
	fetchScript = `cd / || exit
for name; do shift; [ -f "$name" ] && set -- "$@" "${name#/}"; done
[ $# = 0 ] || exec tar -chf - "$@"`

	// tmpPatience bounds a transfer, which a command could stop.
	tmpPatience = 30 * time.Second
	maxTransfer = 256 << 20
)

// content is a file from the sandbox.
type content struct {
	data []byte
	mode int64
	// isLost is set if the file is there, but its data did not come.
	isLost bool
}

// push sends in the copies that have changed, or all if the sandbox is new.
func (t *tmpFiles) push() error {
	// A file that the user has deleted or replaced is no longer the agent's.
	maps.DeleteFunc(t.Files, func(name string, file *tmpFile) bool {
		return file.Host.Mode != 0 && t.isSent(name) && hostfs.Lstat(name) != file.Host
	})
	if len(t.Files) == 0 {
		return nil
	}
	all := slices.Sorted(maps.Keys(t.Files))
	changed := slices.DeleteFunc(slices.Clone(all), t.isSent)
	extent := "some"
	if len(changed) == 0 {
		extent = "none"
	}
	status, err := t.send(extent, changed)
	if status == statusNew {
		_, err = t.send("all", all)
	}
	if err != nil {
		clear(t.Files) // or else each call would fail in the same way
		return fmt.Errorf("calls do not see %s (%w); write such files in the project", strings.Join(all, ", "), err)
	}
	return nil
}

func (t *tmpFiles) send(extent string, names []string) (status int, err error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	add := func(name string, mode int64, data []byte) {
		// Writing to a buffer cannot fail.
		_ = writer.WriteHeader(&tar.Header{Name: name[1:], Mode: mode, Size: int64(len(data))})
		_, _ = writer.Write(data)
	}
	var deleted []string
	for _, name := range names {
		file := t.Files[name]
		wasSent := file.Sent.Mode != 0
		file.Sent = hostfs.Lstat(t.copyOf(name))
		data, err := hostfs.ReadFile(t.copyOf(name), maxTmpFile)
		if err == nil {
			add(name, file.Mode, data)
		} else if wasSent {
			deleted = append(deleted, name)
		}
	}
	add(tmpMark, 0o600, nil)
	_ = writer.Close()
	_, status, err = t.exchange(pushScript, append([]string{extent}, deleted...), &archive)
	return status, err
}

// pull takes back what commands have done to the files.
func (t *tmpFiles) pull() (err error) {
	// A copy that a tool has yet to write is left alone.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(t.Files)), func(name string) bool {
		return !t.isSent(name) || t.Files[name].Sent.Mode == 0
	})
	if len(names) == 0 {
		return nil
	}
	found, err := t.fetch(append(names, tmpMark))
	if err != nil || found[tmpMark] == nil {
		return err
	}
	for _, name := range names {
		err = errors.Join(err, t.takeBack(name, found[name]))
	}
	return err
}

// fetch returns those of the sandbox's files that exist. It starts no sandbox.
func (t *tmpFiles) fetch(names []string) (map[string]*content, error) {
	store, err := warm.Open(t.in.Host)
	if err != nil {
		return nil, err
	}
	if _, err := store.Find(t.in.sandboxName(t.project)); err != nil {
		return nil, nil //nolint:nilerr // with no sandbox, there are no files
	}
	archive, _, err := t.exchange(fetchScript, names, nil)
	if err != nil {
		return nil, err
	}
	return unpack(archive, names)
}

// unpack reads an archive that a command may have made. It takes nothing but the content of the names.
func unpack(archive []byte, names []string) (map[string]*content, error) {
	found := map[string]*content{}
	reader := tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		name := "/" + header.Name
		if !slices.Contains(names, name) || found[name] != nil {
			continue
		}
		file := &content{mode: header.Mode&0o777 | 0o600}
		if file.isLost = header.Typeflag != tar.TypeReg || header.Size > maxTmpFile; !file.isLost {
			if file.data, err = io.ReadAll(reader); err != nil {
				return nil, err
			}
		}
		found[name] = file
	}
}

// boundedBuffer fails once it is full, which ends the command that writes to it.
type boundedBuffer struct {
	data  []byte
	limit int
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > b.limit {
		return 0, errors.New("the files are too large")
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

// exchange runs a script of Cordon's own in the project's sandbox, and returns its output.
func (t *tmpFiles) exchange(script string, args []string, input io.Reader) (output []byte, status int, err error) {
	stdout, stderr := &boundedBuffer{limit: maxTransfer}, &boundedBuffer{limit: 1 << 10}
	var warnings []string
	request := supervisor.Request{
		Purpose: supervisor.Housekeeping, Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...),
		Dir: t.project.workspace(), Env: map[string]string{"TAR_OPTIONS": ""},
		OnBlock:   func(block supervisor.Block) { warnings = append(warnings, console.BlockLine(block)) },
		OnWarning: func(warning string) { warnings = append(warnings, warning) },
	}
	set := streams.Set{Warm: true}
	if request.Streams, err = set.Open(input, stdout, stderr); err != nil {
		return nil, 0, err
	}
	set.Flow()
	var result supervisor.Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = t.in.runWarm(t.project, request)
		done <- errors.Join(err, set.Finish())
	}()
	select {
	case err = <-done:
	case <-time.After(tmpPatience):
		return nil, 0, errors.New("the sandbox does not answer") // the script is killed when this process ends
	}
	t.Warnings = append(t.Warnings, warnings...)
	if err == nil && result.ExitCode != 0 {
		reason, _, _ := strings.Cut(string(stderr.data), "\n")
		err = errors.New(cmp.Or(reason, "tar has failed"))
	}
	return stdout.data, result.ExitCode, err
}
