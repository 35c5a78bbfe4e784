package login

// Earlier releases kept real tokens in each of an agent's homes, and copied changes from there to the store.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// markEnding is that of a file beside a home that has held a login. It has the digest of the store's text at the time
// that the two were last alike.
const markEnding = ".login"

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// knownFile has the digests of the tokens that came from `--login` or the provider. A command planted any other.
func (s Store) knownFile() string { return path.Join(s.Dir, s.Agent+".known") }

// Upgrade takes the real tokens out of all the agent's homes, if this one or the store shows signs of an earlier
// release. copies has the paths in a home at which the agent backs up a file with a login, each as PREFIX*.
func (s Store) Upgrade(home Home, copies []string) error {
	if hostfs.Lstat(s.knownFile()).Mode == 0 && hostfs.Lstat(string(home)+markEnding).Mode == 0 {
		return nil
	}
	var homes []Home
	err := s.edit(func(text []byte, files object) object {
		homes = s.markedHomes(path.Dir(path.Dir(string(home))))
		return s.upgraded(text, files, homes)
	})
	if err != nil {
		return err
	}
	if err := hostfs.Own(s.knownFile()).Remove(); err != nil {
		return err
	}
	for _, marked := range homes {
		_, err := marked.Fill(s.Kinds, nil, nil)
		if err = errors.Join(err, marked.removeCopies(copies)); err == nil {
			err = hostfs.Own(string(marked) + markEnding).Remove()
		}
		// Another home keeps its mark, and so is tried again before it is used.
		if err != nil && marked == home {
			return err
		}
	}
	return nil
}

func (s Store) markedHomes(dir string) (homes []Home) {
	workspaces, _, _ := hostfs.List(dir, 0)
	for _, workspace := range workspaces {
		home := path.Join(dir, workspace.Name(), "launch-"+s.Agent)
		if hostfs.Lstat(home+markEnding).Mode != 0 {
			homes = append(homes, Home(home))
		}
	}
	return homes
}

// upgraded returns the store's new content, or nil if it stays. It takes a refresh that a killed run left in its home,
// and drops what a command has planted.
func (s Store) upgraded(text []byte, files object, homes []Home) object {
	list, err := hostfs.ReadFile(s.knownFile(), maxFile)
	hasList, known := !hostfs.IsAbsent(err), strings.Fields(string(list))
	isPlanted := func(l *Login) bool {
		return hasList && slices.ContainsFunc([]string{l.Kind.Token, l.Kind.RefreshToken}, func(name string) bool {
			token := textOf(l.fields, name)
			return token != "" && !slices.Contains(known, digest([]byte(token)))
		})
	}
	stored := s.loginsIn(files)
	before := string(encode(contentOf(stored)))
	for _, home := range homes {
		mark, _ := hostfs.ReadFile(string(home)+markEnding, 2*sha256.Size)
		files, _ := s.inHome(home)
		local := s.loginsIn(files)
		isNewer := string(mark) == digest(text) && len(local) > 0 && string(encode(contentOf(local))) != before
		if isNewer && !slices.ContainsFunc(local, isPlanted) {
			stored = local
			break
		}
	}
	if files = contentOf(slices.DeleteFunc(stored, isPlanted)); string(encode(files)) == before {
		return nil
	}
	return files
}

func (h Home) removeCopies(patterns []string) (err error) {
	for _, pattern := range patterns {
		folder, prefix := path.Split(strings.TrimSuffix(strings.TrimPrefix(pattern, "~/"), "*"))
		failure := hostfs.With(path.Join(string(h), folder), true, func(dir hostfs.Entry) error {
			if info, _ := dir.Stat(); info.Kind() != unix.S_IFDIR {
				return nil
			}
			return dir.Each(0o700, func(child hostfs.Entry, _ uint32) error {
				if !strings.HasPrefix(child.Name, prefix) {
					return nil
				}
				return child.RemoveAll()
			})
		})
		if !hostfs.IsCutOff(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
