package wrap

import (
	"archive/tar"
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func checkUnpack(t interface{ Fatalf(string, ...any) }, archive []byte) map[string]*content {
	found, _ := unpack(archive, []string{"/tmp/a"})
	for name, file := range found {
		if name != "/tmp/a" || file.mode&^0o777 != 0 || len(file.data) > maxTmpFile {
			t.Fatalf("%s came with the mode %o and %d bytes", name, file.mode, len(file.data))
		}
	}
	return found
}

func TestOnlyTheContentOfNamedFilesComesBack(t *testing.T) {
	kind := rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo})
	testenv.Check(t, func(t *rapid.T) {
		var archive bytes.Buffer
		var first *tar.Header
		writer := tar.NewWriter(&archive)
		for range rapid.IntRange(0, 4).Draw(t, "count") {
			header := &tar.Header{
				Name:     rapid.SampledFrom([]string{"tmp/a", "tmp/b", "tmp/../etc/a", "/tmp/a"}).Draw(t, "name"),
				Typeflag: kind.Draw(t, "kind"),
				Mode:     rapid.Int64Range(0, 0o7777).Draw(t, "mode"),
			}
			if err := writer.WriteHeader(header); err != nil {
				t.Fatal(err)
			}
			if first == nil && header.Name == "tmp/a" {
				first = header
			}
		}
		file := checkUnpack(t, archive.Bytes())["/tmp/a"]
		if (file == nil) != (first == nil) || (file != nil && file.isLost != (first.Typeflag != tar.TypeReg)) {
			t.Fatalf("%+v came back as %+v", first, file)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	var archive bytes.Buffer
	_ = tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "tmp/a", Mode: 0o4755})
	f.Add(archive.Bytes())
	f.Fuzz(func(t *testing.T, archive []byte) { checkUnpack(t, archive) })
}

func TestAFailedPatchNamesNoFile(t *testing.T) {
	const success = "Success. Updated the following files:\nA /tmp/a\nM b\n"
	const header = "Exit code: 0\nWall time: 0 seconds\nOutput:\n"
	added, changed := patchedFiles(hookEvent{Dir: "/ws", Response: header + success})
	if !slices.Equal(added, []string{"/tmp/a"}) || !slices.Equal(changed, []string{"/ws/b"}) {
		t.Error(added, changed)
	}
	if added, _ := patchedFiles(hookEvent{Response: "Failed to find expected lines:\n" + success}); added != nil {
		t.Error(added)
	}
}
