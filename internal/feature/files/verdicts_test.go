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
				err = appendTo(files, step.Path, step.Arg)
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

func appendTo(files *FS, name, text string) error {
	file, err := files.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(text)
	return err
}
