package sweep

import "testing"

const status = "git status --porcelain"

func TestARefusedCheckoutOfTheHostsCommitLands(t *testing.T) {
	s := newSite(t)
	for _, branch := range []string{"added", "removed", "main"} {
		s.run("refused_switch " + branch)
		s.expectSaid("")
		s.expect(status+"; git diff "+branch, "")
	}
	s.expect("ls -A", ".claude\n.envrc\n.git\n.vscode")
}

func TestAFileThatTheCommandCouldWriteIsItsOwnEdit(t *testing.T) {
	s := newSite(t)
	s.run("refused_switch changed")
	s.expect("cat .vscode/tasks.json .envrc", "new\nold")
}

func TestARefusedCheckoutOfASandboxsCommitIsHeld(t *testing.T) {
	s := newSite(t)
	s.run(`export GIT_INDEX_FILE=../spare; git read-tree main
		for text in one two; do
			git update-index --add --cacheinfo 100644,$(echo $text | git hash-object -w --stdin),.mcp.json
			git branch $text $(git commit-tree -p main -m $text $(git write-tree))
		done`)
	for _, branch := range []string{"one", "two"} {
		s.run("refused_switch " + branch)
		s.expectHeld(".mcp.json", branch+"\n")
		s.expect(status+"; git ls-files -t .mcp.json; ls -A | grep -c mcp || :", "S .mcp.json\n0")
	}
}

func TestAKilledRunsCheckoutIsFinished(t *testing.T) {
	s := newSite(t)
	killed, _ := s.begin("1")
	s.shell("refused_switch added")
	Sweeper{}.Resume(killed, 0, s.hear)
	s.expect("cat .idea/a", "new")
}

func TestACommitThatRevertsARefusedCheckoutIsNamed(t *testing.T) {
	for branch, name := range map[string]string{
		"changed": ".vscode/tasks.json", "added": ".idea/a", "removed": ".claude/settings.json",
	} {
		s := newSite(t)
		s.run("refused_switch " + branch + "; git add -A; git commit -qm more")
		s.expectSaid("reverts " + name + ",")
		s.expect(status, "")
	}
}

func TestTheUsersFileStays(t *testing.T) {
	const (
		edit    = "echo mine > .vscode/tasks.json; "
		commit  = edit + "git commit -qam x"
		uncache = "git rm -q --cached .vscode/tasks.json; "
		unsure  = "index has changed at .vscode/tasks.json,"
	)
	for name, c := range map[string]struct{ before, command, file, said string }{
		"rm --cached":            {"", uncache, "old", unsure},
		"rm --cached, committed": {"", uncache + "git commit -qm x", "old", unsure},
		"a mixed reset":          {commit, "git reset -q HEAD~", "mine", unsure},
		"a reset and a checkout": {commit, "git reset -q HEAD~; refused_switch changed", "mine", unsure},
		"no reflog":              {"", "refused_switch changed; rm .git/logs/HEAD", "old", unsure},
		"add":                    {edit, "git commit -qam x", "mine", ""},
		"unstaging":              {edit + "git add .", "git reset -q", "mine", ""},
		"an edit":                {edit, "refused_switch changed", "mine", ""},
		"a staged edit":          {edit + "git add .", "refused_switch changed", "mine", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.shell(c.before)
			s.run(c.command)
			s.expect("cat .vscode/tasks.json", c.file)
			s.expectSaid(c.said)
		})
	}
}

func TestASparseCheckoutStaysSparse(t *testing.T) {
	s := newSite(t)
	s.run("refused_switch added; git update-index --skip-worktree .idea/a")
	s.expect("ls -A", ".claude\n.envrc\n.git\n.vscode")
	s.expectSaid("")
}
