package layout

import (
	"bytes"
	"slices"
)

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
	return secrets.Disguiser.Restore(plan.Format(name), original, written, plan.planner.standInFor(name))
}

// NoteAdded lets later commands see the values that one has added to a credential file's copy. It leaves out each key
// that hides a value, since a right guess there would uncover the user's.
func (plan *Plan) NoteAdded(name string, original, written []byte) {
	const most = 32
	p := plan.planner
	if p.secrets.Disguiser == nil || p.isReflog(name) {
		return
	}
	valuesIn := func(content []byte) (values map[string][]string, shown []byte) {
		values, standIn := map[string][]string{}, p.standInFor(name)
		shown, _ = p.secrets.Disguiser.Disguise(plan.Format(name), content, func(key, value string) (string, bool) {
			values[key] = append(values[key], value)
			return standIn(key, value)
		})
		return values, shown
	}
	actual, shown := valuesIn(original)
	seen, _ := valuesIn(shown)
	edited, _ := valuesIn(written)
	noted := 0
	for key, values := range edited {
		latest := values[len(values)-1]
		if noted < most && key != "" && slices.Equal(actual[key], seen[key]) && !slices.Contains(seen[key], latest) {
			noted++
			_ = p.memory().NoteSetting(name, key, latest) // without the note, the next command sees a placeholder
		}
	}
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
