package vmimage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

// archive takes names and contents in turn. A content that starts with -> is a link's target.
func archive(entries ...string) []byte {
	var data bytes.Buffer
	out := tar.NewWriter(&data)
	for ; len(entries) > 0; entries = entries[2:] {
		if target, isLink := strings.CutPrefix(entries[1], "->"); isLink {
			_ = out.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: entries[0], Linkname: target})
		} else {
			_ = out.WriteHeader(&tar.Header{Name: entries[0], Mode: 0o4700, Size: int64(len(entries[1]))})
			_, _ = io.WriteString(out, entries[1])
		}
	}
	_ = out.Close()
	return data.Bytes()
}

func gzipped(text string) string {
	var data bytes.Buffer
	out := gzip.NewWriter(&data)
	_, _ = io.WriteString(out, text)
	_ = out.Close()
	return data.String()
}

func bzImage(sectors byte, offset uint32, payload string) []byte {
	kernel := make([]byte, (int(sectors)+1)*512+int(offset))
	kernel[0x1f1] = sectors
	copy(kernel[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(kernel[0x248:], offset)
	binary.LittleEndian.PutUint32(kernel[0x24c:], uint32(len(payload)))
	return append(kernel, payload+"and a signature"...)
}

func TestFailedBuildLeavesTheLastImage(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip(ErrArchitecture)
	}
	testenv.Need(t, "/sbin/mke2fs", "gzip")
	dir := testenv.Tree(t, map[string]string{
		"ws/": "", "root": gzipped(string(archive("./bin/sh", "a shell"))), "no-shell": string(archive("a", "b")),
		"kernel": string(archive("./boot/vmlinuz-1.2", string(bzImage(2, 7, gzipped("\x7fELF kernel"))),
			"./lib/modules/1.2/overlay.ko.gz", gzipped("\x7fELF module"), "a.ko", "other")),
	})
	host := config.Host{Environ: []string{"PATH=/usr/bin:/bin"}, Dir: dir + "/ws", Home: dir}
	c, err := config.Load(host, "", "", "")
	if _, absent := Current(host); err != nil || !errors.Is(absent, ErrAbsent) {
		t.Fatal(err, absent)
	}
	build := func(root string) (Image, error) {
		return Build(t.Context(), c, Recipe{Root: dir + "/" + root, Kernel: dir + "/kernel"}, io.Discard)
	}
	_, firstErr := build("root")
	built, err := build("root")
	if err = errors.Join(firstErr, err); err != nil {
		t.Fatal(err)
	} else if _, err := build("no-shell"); err == nil || !strings.Contains(err.Error(), "bin/sh") {
		t.Error(err)
	}
	if current, err := Current(host); err != nil || current != built || built.Release != "1.2" {
		t.Errorf("%+v, %v", current, err)
	}
	const want = "2\nblank.ext4\nimage.json\nmodules\nroot.ext4\nvmlinux\noverlay.ko\n\x7fELF kernel\x7fELF module"
	if got := testenv.Shell(t, built.Dir, "ls .. | wc -l; ls; ls modules; cat vmlinux modules/*"); got != want {
		t.Errorf("%q", got)
	}
}

func TestFormatOne(t *testing.T) {
	const store = ".local/share/cordon/microvm/v1/"
	home := testenv.Tree(t, map[string]string{
		store + "current":            "->image-1",
		store + "image-1/image.json": `{"kernel":"6.1.0","built":"2026-01-02T03:04:05Z"}`,
	})
	if image, err := Current(config.Host{Home: home}); err != nil || image.Release != "6.1.0" ||
		image.Built.Day() != 2 {
		t.Errorf("%+v, %v", image, err)
	}
}

func TestArchiveStaysInItsFolder(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"outside/file": "old"})
	for i, entries := range [][]string{
		{"../outside/file", "new"}, {dir + "/outside/file", "new"}, {"a", "->../outside", "a/file", "new"},
		{"a", "->" + dir + "/outside/file", "a", "new"},
	} {
		tree := dir + "/" + string(rune('a'+i))
		_ = unpackTree(bytes.NewReader(archive(append([]string{"bin/sh", "x"}, entries...)...)), tree)
		if data, _ := os.ReadFile(dir + "/outside/file"); string(data) != "old" ||
			hostfs.Lstat(tree+"/bin/sh").Mode&0o7777 != 0o755 {
			t.Fatalf("%q got out, or kept its mode", entries)
		}
	}
}

func TestPayloadIsFoundOrRefused(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		stream := "\xfd" + rapid.String().Draw(t, "stream")
		kernel := bzImage(rapid.ByteRange(1, 40).Draw(t, "sectors"), rapid.Uint32Range(0, 1000).Draw(t, "offset"),
			stream+"size")
		if got, err := payload(kernel); err != nil || string(got) != stream {
			t.Fatalf("%q, %v", got, err)
		}
		if got, err := payload(kernel[:rapid.IntRange(0, len(kernel)).Draw(t, "cut")]); err == nil &&
			string(got) != stream {
			t.Fatalf("of a part, %q", got)
		}
	})
}

func FuzzPayload(f *testing.F) {
	f.Add(bzImage(1, 0, "stream and size"))
	f.Fuzz(func(t *testing.T, kernel []byte) {
		if got, err := payload(kernel); err == nil && !bytes.Contains(kernel, got) {
			t.Fatalf("%q", got)
		}
	})
}
