package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"
)

type repository struct {
	Name  string `toml:"name"`
	Path  string `toml:"path"`
	Setup string `toml:"setup"`
	Jobs  []job  `toml:"job"`
}

type job struct {
	Name      string   `toml:"name"`
	Setup     string   `toml:"setup"`
	Run       string   `toml:"run"`
	Noise     []string `toml:"noise"`
	Unordered bool     `toml:"unordered"`
	Volatile  []string `toml:"volatile"`

	noise []*regexp.Regexp
}

// readList reads and checks a list. The paths in the result are absolute, with no links.
func readList(file string) ([]repository, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var list struct {
		Repositories []repository `toml:"repository"`
	}
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&list)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return nil, fmt.Errorf("%s has an unknown key:\n%s", file, unknown.String())
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		return nil, fmt.Errorf("%s is not valid:\n%s", file, invalid.String())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	names := map[string]bool{}
	for i := range list.Repositories {
		r := &list.Repositories[i]
		if err := r.check(filepath.Dir(file)); err != nil {
			return nil, fmt.Errorf("%s: repository %d: %w", file, i+1, err)
		}
		if names[r.Name] {
			return nil, fmt.Errorf("%s: two repositories are named %s; give one another name", file, r.Name)
		}
		names[r.Name] = true
	}
	return list.Repositories, nil
}

func (r *repository) check(base string) (err error) {
	if r.Path == "" {
		return errors.New("it needs a path")
	}
	if rest, ok := strings.CutPrefix(r.Path, "~/"); ok {
		r.Path = filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(r.Path) {
		r.Path = filepath.Join(base, r.Path)
	}
	r.Name = cmp.Or(r.Name, filepath.Base(r.Path))
	if strings.Contains(r.Name, "/") || r.Name == "." || r.Name == ".." {
		return fmt.Errorf("the name %q must do as a folder's name", r.Name)
	}
	if _, err := os.Stat(r.Path); err != nil {
		return err
	}
	if r.Path, err = realPath(r.Path); err != nil {
		return err
	}
	names := map[string]bool{}
	for i := range r.Jobs {
		j := &r.Jobs[i]
		if err := j.check(); err != nil {
			return fmt.Errorf("job %d: %w", i+1, err)
		}
		if names[j.Name] {
			return fmt.Errorf("two jobs are named %s; give one another name", j.Name)
		}
		names[j.Name] = true
	}
	return nil
}

func (j *job) check() error {
	if j.Name == "" || j.Run == "" {
		return errors.New("it needs a name, and a script in run")
	}
	for _, source := range j.Noise {
		pattern, err := regexp.Compile(source)
		if err != nil {
			return fmt.Errorf("noise: %w", err)
		}
		j.noise = append(j.noise, pattern)
	}
	for _, pattern := range j.Volatile {
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("volatile: %q is not a valid glob", pattern)
		}
	}
	return nil
}

func (j *job) isVolatile(path string) bool {
	return slices.ContainsFunc(j.Volatile, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, path)
	})
}

// selectJobs keeps the wanted jobs, and the repositories that have one.
func selectJobs(repositories []repository, wanted *regexp.Regexp) (kept []repository) {
	for _, r := range repositories {
		r.Jobs = slices.DeleteFunc(r.Jobs, func(j job) bool { return !wanted.MatchString(r.Name + "/" + j.Name) })
		if len(r.Jobs) > 0 {
			kept = append(kept, r)
		}
	}
	return kept
}
