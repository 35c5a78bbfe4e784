package policy

import (
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestAFileSourceIsReadAsItIsSpelled(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`([a:@]{1,3}/)?\.env:[A-Z]{1,3}(=([a@:=.]{1,4}@)?(db\.test|\[::1\]):[1-9])?`).
			Draw(t, "text")
		if source, err := parseFileSource(text); err != nil || source.String() != text {
			t.Fatalf("got %+v, %v", source, err)
		}
	})
}

func FuzzFileSource(f *testing.F) {
	f.Add("a/../.env:URL=app@db.test:5432")
	f.Add("a/../../.env:URL")
	f.Fuzz(func(t *testing.T, text string) {
		source, err := parseFileSource(text)
		if err != nil {
			return
		}
		again, err := parseFileSource(source.String())
		if err != nil || again != source || !filepath.IsLocal(source.File) {
			t.Errorf("got %+v, and then %+v, %v", source, again, err)
		}
	})
}
