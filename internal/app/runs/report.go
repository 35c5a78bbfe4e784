package runs

import (
	"encoding/json"
	"errors"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// ReportBadConfig writes the --report file of a run whose config did not load, so that an earlier run's report cannot
// pass for this run's. With no policy to say which links are safe, it follows none.
func ReportBadConfig(name string) {
	host, err := config.CurrentHost("")
	if name == "" || err != nil {
		return
	}
	file, err := hostfs.OpenOutput(host.Abs(name), func(string) bool { return true })
	if err != nil {
		return
	}
	report := cordon.Report{
		ExitCode: exit.Usage, Blocked: []cordon.Block{}, Warnings: []string{},
		Changed: []string{}, Refs: []cordon.RefChange{}, Held: []cordon.HeldWrite{}, ChangesRecorded: true,
	}
	data, _ := json.MarshalIndent(report, "", "  ")
	_ = errors.Join(file.Replace(append(data, '\n')), file.Close())
}
