package layout

import "bytes"

// Restore puts the real values back into what a command has written in place of a credential file's copy. lost names
// the secrets that the result lacks.
func (plan *Plan) Restore(name string, original, written []byte) (restored []byte, lost []string) {
	secrets := plan.planner.secrets
	if plan.planner.isReflog(name) {
		return restoreLog(original, written), nil
	}
	if secrets.Disguiser == nil {
		return nil, []string{"the whole file"}
	}
	return secrets.Disguiser.Restore(plan.Format(name), original, written, plan.planner.newInspector(nil).standIn)
}

// restoreLog keeps the real lines of a reflog that git has added to. If git has rewritten it, the tokens go, as no tool
// reads them there.
func restoreLog(original, written []byte) []byte {
	added, isAppend := bytes.CutPrefix(written, hideLogins(original))
	if isAppend && bytes.HasSuffix(original, []byte("\n")) {
		return append(original, added...)
	}
	return written
}
