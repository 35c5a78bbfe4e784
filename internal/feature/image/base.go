package image

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// withoutTag returns an image's name without its tag or digest.
func withoutTag(name string) string {
	name, _, _ = strings.Cut(name, "@")
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') {
		return name[:i]
	}
	return name
}

// datedTags returns the tags that fit a template, and whose day ended before the cutoff, the latest first.
func datedTags(tags []string, template string, cutoff time.Time) []string {
	before, after, _ := strings.Cut(template, policy.DateMark)
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		rest, hasStart := strings.CutPrefix(tag, before)
		rest, hasEnd := strings.CutSuffix(rest, after)
		day, err := time.Parse("20060102", rest)
		return !hasStart || !hasEnd || err != nil || day.AddDate(0, 0, 1).After(cutoff)
	})
	slices.Sort(tags)
	slices.Reverse(tags)
	return tags
}

// baseCandidates returns the base images to try in turn. There are several, as an image is made a little after the
// day in its tag, and so may still be too new.
func (b *builder) baseCandidates() (names []string, err error) {
	const most = 3
	template := cmp.Or(b.BaseImage, defaultBase)
	if !strings.Contains(template, policy.DateMark) {
		return []string{template}, nil
	}
	repository := withoutTag(template)
	listed, err := b.podman(b.ctx, nil,
		"search", "--list-tags", "--limit=1000000", "--format={{.Tag}}", "--", repository)
	for _, tag := range datedTags(strings.Fields(listed), template[len(repository)+1:], b.Cutoff) {
		names = append(names, repository+":"+tag)
	}
	if len(names) > 0 {
		return names[:min(most, len(names))], nil
	}
	if b.FloatingBase {
		return []string{strings.NewReplacer("-"+policy.DateMark, "", policy.DateMark, "latest").Replace(template)}, nil
	}
	return nil, fmt.Errorf("no tag like %s is known from before the cutoff (%w); "+
		"name another with --base, or take an undated one with --floating-base",
		template, cmp.Or(err, errors.New("the registry lists none")))
}

// obtain pulls an image unless podman has it.
func (b *builder) obtain(name string) (inspection, error) {
	found, err := b.inspect(name)
	if errors.Is(err, ErrAbsent) && strings.HasPrefix(name, "localhost/") {
		return found, fmt.Errorf("podman has no image %s; import or build it first", name)
	}
	if errors.Is(err, ErrAbsent) {
		b.say("  pulling %s", name)
		if _, err = b.podman(b.ctx, nil, "pull", "--quiet", "--", name); err == nil {
			found, err = b.inspect(name)
		}
	}
	if err == nil && found.Architecture != runtime.GOARCH {
		err = fmt.Errorf("%s is for %s, and this is %s; name another with --base",
			name, found.Architecture, runtime.GOARCH)
	}
	return found, err
}

// chooseBase picks the first candidate that was made before the cutoff. With FloatingBase, the last will do anyway.
func (b *builder) chooseBase() error {
	names, err := b.baseCandidates()
	for _, name := range names {
		found, failure := b.obtain(name)
		if failure != nil {
			return failure
		}
		created := found.Created.UTC().Truncate(time.Second)
		chosen := base{Name: name, Digest: found.Digest, ID: found.ID, Created: created}
		err = nil
		if found.Created.Year() <= 1980 { // reproducible builds set a fixed, early date
			chosen.Created = time.Time{}
			err = fmt.Errorf("%s does not say when it was made", name)
		} else if chosen.Created.After(b.Cutoff) {
			err = fmt.Errorf("%s was made on %s, after the cutoff", name, when(found.Created))
		}
		chosen.Floating = err != nil
		if err == nil || (b.FloatingBase && name == names[len(names)-1]) {
			b.Base = chosen
			b.say("  %s@%s", withoutTag(name), found.Digest)
			return b.findSuite()
		}
		err = fmt.Errorf("%w; name another with --base, or take it all the same with --floating-base", err)
	}
	return err
}

// findSuite asks the base image which release of Debian it is.
func (b *builder) findSuite() error {
	const script = `. /etc/os-release; command -v apt-get >/dev/null && echo "${VERSION_CODENAME-}" || true`
	suite, err := b.inBase(nil, script)
	b.Base.Suite = strings.TrimSpace(suite)
	if err == nil && !policy.IsDebianName(b.Base.Suite) {
		return errors.New("it is not a release of Debian with apt; name another with --base")
	}
	return err
}

// getBase pulls the locked base image unless podman has it, from the user's mirror if there is one.
func (b *builder) getBase() error {
	locked := b.Base
	if _, err := b.inspect(locked.ID); !errors.Is(err, ErrAbsent) {
		return err
	}
	found, err := b.obtain(withoutTag(cmp.Or(b.BaseImage, locked.Name)) + "@" + locked.Digest)
	if err == nil && found.ID != locked.ID {
		return fmt.Errorf("its ID is %s, and the lock has %s; run `cordon lock` again", found.ID, locked.ID)
	}
	return err
}
