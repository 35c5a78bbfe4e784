package terminal

import "testing"

func TestAPressAllowsCopiesOnlyForAWhile(t *testing.T) {
	var g gate
	g.observe([]byte("\x1b[1;1R"))
	if g.MayCopy() {
		t.Error("a copy may follow an answer")
	}
	g.observe([]byte("y"))
	if !g.MayCopy() {
		t.Error("no copy may follow a key")
	}
	g.lastPress = g.lastPress.Add(-copyWindow)
	if g.MayCopy() {
		t.Error("a copy may follow an old key")
	}
}

func TestTheCommandsOwnStatusQueryDoesNotEndTheWait(t *testing.T) {
	var g gate
	g.listen()
	if !g.MayAsk(true) || !g.stopListening() || g.MayAsk(false) {
		t.Fatal("queries must pass while the command listens, and only then")
	}
	const answer = "\x1b[0n"
	if g.observe([]byte(answer)) || !g.observe([]byte(answer)) {
		t.Error("the wait must end at the second answer")
	}
}
