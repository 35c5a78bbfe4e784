package files

import (
	"os"
	"testing"

	"github.com/cordon/cordon/internal/test/verdicts"
)

func TestVerdicts(t *testing.T) {
	verdicts.Run(t, verdicts.Files, func(t *testing.T, s *verdicts.Site) {
		files := New(s.Config)
		for _, step := range s.Steps {
			var err error
			switch step.Act {
			case verdicts.Append:
				err = appendTo(files, step.Path, s.Abs(step.Path), step.Arg)
			case verdicts.Mkdir:
				err = files.MkdirAll(step.Path, 0o755)
			case verdicts.Remove:
				err = files.Remove(step.Path)
			case verdicts.Rename:
				err = files.Rename(step.Path, step.Arg)
			default:
				t.Fatalf("the file API has no %s", step.Act)
			}
			if err != nil {
				return
			}
		}
	})
}

func appendTo(files *FS, name, path, text string) error {
	old, _ := os.ReadFile(path)
	return files.WriteFile(name, append(old, text...), 0o644)
}
