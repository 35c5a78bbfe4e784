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

// withoutTag drops a digest too.
func withoutTag(name string) string {
	name, _, _ = strings.Cut(name, "@")
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') {
		return name[:i]
	}
	return name
}

// datedTags returns those from before the cutoff, the latest first.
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

// baseCandidates are tried in turn, as an image is made a little after the day in its tag.
func (b *builder) baseCandidates() (names []string, err error) {
	const most = 3
	template := cmp.Or(b.BaseImage, defaultBase)
	if !strings.Contains(template, policy.DateMark) {
		return []string{template}, nil
	}
	repository := withoutTag(template)
	listed, err := b.podman(b.ctx, nil, "search", "--list-tags", "--limit=1000000", "--format={{.Tag}}", "--", repository)
	for _, tag := range datedTags(strings.Fields(listed), template[len(repository)+1:], b.Cutoff) {
		names = append(names, repository+":"+tag)
	}
	if len(names) > 0 {
		return names[:min(most, len(names))], nil
	} else if b.FloatingBase {
		return []string{strings.NewReplacer("-"+policy.DateMark, "", policy.DateMark, "latest").Replace(template)}, nil
	}
	return nil, fmt.Errorf("no tag like %s is known from before the cutoff (%w); name another with --base, or take an undated one with --floating-base", template, cmp.Or(err, errors.New("the registry lists none")))
}

// obtain pulls an image unless podman has it.
func (b *builder) obtain(name string) (inspection, error) {
	found, err := b.inspect(name)
	if errors.Is(err, ErrAbsent) && strings.HasPrefix(name, "localhost/") {
		return found, fmt.Errorf("podman has no image %s; import or build it first", name)
	} else if errors.Is(err, ErrAbsent) {
		b.say("  pulling %s", name)
		if _, err = b.podman(b.ctx, nil, "pull", "--quiet", "--", name); err == nil {
			found, err = b.inspect(name)
		}
	}
	if err == nil && found.Architecture != runtime.GOARCH {
		err = fmt.Errorf("%s is for %s, and this is %s; name another with --base", name, found.Architecture, runtime.GOARCH)
	}
	return found, err
}

func (b *builder) chooseBase() error {
	names, err := b.baseCandidates()
	for _, name := range names {
		found, failure := b.obtain(name)
		if failure != nil {
			return failure
		}
		chosen := base{Name: name, Digest: found.Digest, ID: found.ID, Created: found.Created.UTC().Truncate(time.Second)}
		if err = nil; found.Created.Year() <= 1980 { // as reproducible builds have it
			chosen.Created, err = time.Time{}, fmt.Errorf("%s does not say when it was made", name)
		} else if chosen.Created.After(b.Cutoff) {
			err = fmt.Errorf("%s was made on %s, after the cutoff", name, when(found.Created))
		}
		if chosen.Floating = err != nil; err == nil || (b.FloatingBase && name == names[len(names)-1]) {
			b.Base = chosen
			b.say("  %s@%s", withoutTag(name), found.Digest)
			return b.findSuite()
		}
		err = fmt.Errorf("%w; name another with --base, or take it all the same with --floating-base", err)
	}
	return err
}

func (b *builder) findSuite() error {
	suite, err := b.inBase(nil, `. /etc/os-release; command -v apt-get >/dev/null && echo "${VERSION_CODENAME-}" || true`)
	if b.Base.Suite = strings.TrimSpace(suite); err == nil && !policy.IsDebianName(b.Base.Suite) {
		return errors.New("it is not a release of Debian with apt; name another with --base")
	}
	return err
}

// getBase gets the locked one, from the user's mirror if there is one.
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
