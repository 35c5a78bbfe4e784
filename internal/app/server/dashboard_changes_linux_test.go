package server

import (
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

// choose opens a run. It returns the text of its row, and the text of its changes once that has the awaited words.
func (p *page) choose(run, awaited string) (row, changes string) {
	p.Helper()
	selector := "#runs [data-key='" + run + "']"
	p.press(selector, "")
	p.shows("#run .head", run)
	changes = p.value(p.shows("#run .changes", awaited) + ".innerText")
	return p.value(p.shows(selector, "") + ".innerText"), changes
}

func (p *page) undo() {
	p.Helper()
	p.press("#run button", "Undo this run")
	p.press("#run button", "Take them back")
}

// forgetEnd leaves a run's record as a kill would, with only its first line.
func (c client) forgetEnd(run string) {
	name := journal.RecordsDir(c.server.state, c.root+"/ws") + "/" + run + ".json"
	data, err := os.ReadFile(name)
	c.check(err)
	first, _, _ := strings.Cut(string(data), "\n")
	c.check(os.WriteFile(name, []byte(first+"\n"), 0o600))
}

func TestDashboardTellsOfChanges(t *testing.T) {
	testenv.Slow(t)
	c := start(t, "")
	c.makeRepository()
	p := c.browse()
	box := c.create("")
	p.do(chromedp.EmulateViewport(1360, 760), chromedp.Navigate(c.url+"/#token="+callerToken))
	for _, part := range []struct {
		name  string
		check func(*page, string)
	}{
		{"nothing", (*page).offersNoUndoOfNothing},
		{"refs", (*page).undoesRefs},
		{"killed", (*page).showsAKilledRun},
		{"folders", (*page).countsFolders},
		{"left", (*page).saysWhatIsLeft},
		{"unsaved", (*page).saysWhatIsNotRecorded},
	} {
		part.check(p, box)
		p.inBothSchemes("changes-" + part.name)
	}
}

func (p *page) offersNoUndoOfNothing(box string) {
	row, changes := p.choose(p.record(box, "cat notes.txt"), "It changed nothing")
	p.holds(row+changes, "!Undo", "!recorded")

	p.onHost("echo staged > staged")
	p.choose(p.record(box, "git add staged"), "what is staged")
	p.undo()
	p.shows("#run", "has been undone")
	p.holds(p.onHost("git status --short"), `^\?\? staged`)
}

func (p *page) undoesRefs(box string) {
	const markup = "<b>new</b>"
	run := p.record(box, "git commit -qm more --allow-empty; git stash drop; "+
		"git branch -D spare; git tag '"+markup+"'")
	row, changes := p.choose(run, "Undo this run")
	p.holds(row, "4 refs")
	p.holds(changes, `^moved branch main from \w{7} to \w{7}$`, `^dropped stash \w{7}$`,
		`^deleted branch spare \(was \w{7}\)$`, "^made tag "+markup, "!It changed")
	p.undo()
	p.shows("#notice", "4 refs")
	p.holds(p.onHost("git branch; git stash list; git log --oneline"), "spare", "stash@", "!more")

	undo := p.value(p.shows("#runs button", "cordon undo "+run) + ".dataset.key")
	row, _ = p.choose(undo, "made branch spare")
	p.holds(row, "^undo$", "!exit", "!recorded")
	p.undo()
	p.shows("#run", "has been undone")
	p.holds(p.onHost("git branch; git log --oneline"), "!spare", "more")
}

func (p *page) showsAKilledRun(box string) {
	run := p.record(box, "echo cut short > notes.txt")
	p.forgetEnd(run)
	p.shows("#runs [data-key='"+run+"']", "killed")
	row, changes := p.choose(run, "+cut short")
	p.holds(row, "1 changed")
	p.holds(changes, "Undo this run", "!recorded")
}

func (p *page) countsFolders(box string) {
	const install = "mkdir node_modules; touch node_modules/dep{1,2,3}; echo source > z.js"
	run := p.field(p.call("POST "+box+"/exec", script(install, `"undoable": true`), 200), "run")
	_, changes := p.choose(run, "+source")
	p.holds(changes, `(?s)z\.js.*3 files in node_modules/`, "!dep1")

	_, changes = p.choose(p.record(box, "echo built > node_modules/dep1"), "Not shown: node_modules")
	p.holds(changes, "!Undo", "!It changed no", "!dep1")
}

func (p *page) saysWhatIsLeft(box string) {
	run := p.record(box, "echo run | tee '<i>mine' > other")
	p.onHost("echo user > '<i>mine'")
	p.choose(run, "Undo this run")
	// Files are set aside only on a full disk, so the test adds that field to the real answer.
	p.value(`(window.fetch = ((real) => async (path, options) => {
		const response = await real(path, options);
		if (!path.endsWith("/undo")) return response;
		return Response.json({ ...(await response.json()), aside: ".cordon-undo-1", notes: ["a note"] });
	})(fetch))`)
	p.undo()
	p.shows("#run .warning", "Not restored: <i>mine: it has changed since")
	p.shows("#run .warning", "is in .cordon-undo-1")
	p.shows("#run .warning", "a note")
	p.shows("#runs .pill", "partial undo")
	p.hasFiles(map[string]string{"<i>mine": "user\n", "other": ""})
}

func (p *page) saysWhatIsNotRecorded(box string) {
	p.admin().call("PUT /v1/config", `{"settings": {"undo": false}}`, 200)
	_, changes := p.choose(p.record(box, "touch listed node_modules/dep4"), "Nothing of this is saved")
	p.holds(changes, `(?s)listed.*1 file in node_modules/`, "!dep4", "!Undo", "!other")

	p.admin().call("PUT /v1/config", `{"settings": {"filesystem.guard": false}}`, 200)
	row, changes := p.choose(p.record(box, "touch unseen", `"changes_recorded":false`), "were not recorded")
	p.holds(row, "not recorded")
	p.holds(changes, "!It changed no", "!Undo")
}
