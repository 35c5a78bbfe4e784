package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

var (
	usualPackages = []string{"ca-certificates", "curl", "git", "less", "procps", "ripgrep"}
	snapshots     = []string{
		"https://snapshot.debian.org/archive/debian/{date} {suite}",
		"https://snapshot.debian.org/archive/debian-security/{date} {suite}-security",
	}
)

// archivesOf turns lines of the image.debian setting into archives, with the date and the suite filled in.
func (b *builder) archivesOf(lines []string) (all []archive) {
	date := b.Cutoff.UTC().Format("20060102T150405Z")
	fill := strings.NewReplacer(policy.DateMark, date, policy.SuiteMark, b.Base.Suite)
	for _, line := range lines {
		fields := append(strings.Fields(fill.Replace(line)), b.Base.Suite)
		all = append(all, archive{URL: strings.TrimSuffix(fields[0], "/"), Suite: fields[1], Packages: []release{}})
	}
	return all
}

// mirrorOf returns where to fetch an archive's files: the user's mirror for that suite, or else the archive itself.
func (b *builder) mirrorOf(a archive) string {
	own := slices.DeleteFunc(b.archivesOf(b.Mirrors), func(own archive) bool { return own.Suite != a.Suite })
	if len(own) == 0 || slices.ContainsFunc(own, func(own archive) bool { return own.URL == a.URL }) {
		return a.URL
	}
	return own[0].URL
}

// resolveScript has apt check the indexes on its input against the base's keys, and list what it would fetch.
const resolveScript = `mkdir -p /archives/lists/partial; tar -xC /archives
apt() { apt-get -qq -o Dir::Etc::SourceList=/archives/sources.list -o Dir::Etc::SourceParts=/dev/null \
	-o Dir::State::Lists=/archives/lists -o APT::Sandbox::User=root -o APT::Update::Error-Mode=any \
	-o Acquire::Languages=none -o Acquire::ForceHash=sha256 "$@"; }
apt update >&2
apt --print-uris --no-install-recommends dist-upgrade "$@"`

// chooseDebian has apt in the base image choose the packages. It fetches the indexes for apt, so that the container
// needs no network, proxy or root certificate.
func (b *builder) chooseDebian() error {
	lines := b.Mirrors
	if len(lines) == 0 {
		lines = snapshots
	}
	var packed bytes.Buffer
	var sources string
	out := tar.NewWriter(&packed)
	add := func(name string, data []byte) {
		_ = out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))})
		_, _ = out.Write(data)
	}
	b.Debian = b.archivesOf(lines)
	for i := range b.Debian {
		a := &b.Debian[i]
		if err := b.fetchIndex(a, func(name string, data []byte) { add(fmt.Sprint(i, "/", name), data) }); err != nil {
			return err
		}
		sources += fmt.Sprintf("deb [check-valid-until=no] copy:/archives/%d %s main\n", i, a.Suite)
	}
	add("sources.list", []byte(sources))
	_ = out.Close()
	listed, err := b.inBase(&packed, resolveScript, slices.Concat(usualPackages, b.Packages)...)
	for line := range strings.Lines(listed) {
		if i, r, isFile := parseURI(line); isFile && i < len(b.Debian) {
			b.Debian[i].Packages = append(b.Debian[i].Packages, r)
		} else if strings.HasPrefix(line, "'") {
			return fmt.Errorf("apt gives no SHA-256 for %.200s", line)
		}
	}
	for _, a := range b.Debian {
		slices.SortFunc(a.Packages, func(a, b release) int { return cmp.Compare(a.Name, b.Name) })
		if err == nil {
			b.say("  %d from %s of %s", len(a.Packages), a.Suite, when(a.Date))
		}
	}
	return err
}

// fetchIndex passes an archive's InRelease and Packages files to add. It refuses an archive newer than the cutoff.
func (b *builder) fetchIndex(a *archive, add func(name string, data []byte)) error {
	const largest = 128 << 20
	var data []byte
	fetch := func(name string) error {
		name = "dists/" + a.Suite + "/" + name
		err := b.get(below(a.URL, name), func(body io.Reader) (err error) {
			data, err = io.ReadAll(io.LimitReader(body, largest))
			return err
		})
		if err == nil {
			add(name, data)
		}
		return err
	}
	err := fetch("InRelease")
	if err != nil {
		return fmt.Errorf("%w; name a mirror in %s", err, policy.ImageDebian)
	}
	a.Date = signedDate(string(data))
	if a.Date.IsZero() {
		return fmt.Errorf("%s at %s has no signed date; name a snapshot in %s", a.Suite, a.URL, policy.ImageDebian)
	}
	if a.Date.After(b.Cutoff) {
		return fmt.Errorf("%s at %s is from %s, after the cutoff; name a snapshot in %s, with {date} in its URL",
			a.Suite, a.URL, when(a.Date), policy.ImageDebian)
	}
	for _, ending := range []string{".xz", ".gz", ""} {
		if err = fetch("main/binary-" + runtime.GOARCH + "/Packages" + ending); !errors.Is(err, errNotFound) {
			break
		}
	}
	return err
}

// signedDate returns the date in an InRelease file. It reads only the part that the signature covers, and returns
// the zero time unless that part has exactly one date.
func signedDate(inRelease string) (date time.Time) {
	rest, isSigned := strings.CutPrefix(strings.ReplaceAll(inRelease, "\r", ""), "-----BEGIN PGP SIGNED MESSAGE-----\n")
	header, rest, _ := strings.Cut("\n"+rest, "\n\n")
	for line := range strings.Lines(strings.TrimPrefix(header, "\n")) {
		isSigned = isSigned && strings.HasPrefix(line, "Hash: ")
	}
	signed, _, hasEnd := strings.Cut(rest, "\n-----BEGIN PGP SIGNATURE-----")
	if !isSigned || !hasEnd || strings.Count("\n"+signed, "\nDate:") != 1 {
		return date
	}
	_, rest, _ = strings.Cut("\n"+signed, "\nDate:")
	text, _, _ := strings.Cut(rest, "\n")
	for _, layout := range []string{"Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 MST"} {
		if parsed, err := time.Parse(layout, strings.Join(strings.Fields(text), " ")); err == nil {
			return parsed.UTC()
		}
	}
	return date
}

// parseURI reads a line of apt's: 'URI' NAME_VERSION_ARCH.deb SIZE SHA256:HEX.
func parseURI(line string) (archive int, r release, ok bool) {
	fields := strings.Fields(line)
	if len(fields) != 4 {
		return 0, r, false
	}
	address, isOurs := strings.CutPrefix(strings.Trim(fields[0], "'"), "copy:/archives/")
	number, file, _ := strings.Cut(address, "/")
	archive, err := strconv.Atoi(number)
	file, pathErr := url.PathUnescape(file)
	name, rest, _ := strings.Cut(fields[1], "_")
	version, _, _ := strings.Cut(rest, "_")
	r = release{
		Name:    name,
		Version: strings.ReplaceAll(version, "%3a", ":"),
		Path:    path.Clean(file),
		SHA256:  strings.TrimPrefix(fields[3], "SHA256:"),
	}
	return archive, r, isOurs && err == nil && pathErr == nil && archive >= 0 && isSHA256(r.SHA256)
}
