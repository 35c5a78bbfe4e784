package layout

import "github.com/cordon/cordon/internal/core/shared/paths"

// Restore puts the real values back into what a command has written in place of a credential file's copy. lost names
// the secrets that the result lacks.
func (plan *Plan) Restore(name string, real, written []byte) (restored []byte, lost []string) {
	secrets := plan.planner.secrets
	return secrets.Disguiser.Restore(paths.CredentialFormat(name), real, written, secrets.standIn)
}
