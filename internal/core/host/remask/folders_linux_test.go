package remask

import (
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/test/testenv"
)

// follow returns a tree's folders, and a function that serves them until a file is found.
func follow(t *testing.T, root string, mostWatches int) (tree *folders, await func(name string)) {
	n := newNotifier(t.Context())
	n.most = mostWatches
	t.Cleanup(n.close)
	found := map[string]bool{}
	skips := func(dir string) bool { return path.Base(dir) == "skipped" }
	tree = newFolders(n, skips, func(name string, _ bool) { found[name] = true })
	tree.add(root)
	return tree, func(name string) {
		t.Helper()
		for start := time.Now(); !found[root+"/"+name] || len(tree.queue) > 0; {
			if time.Since(start) > 20*time.Second {
				t.Fatal("never found:", name)
			}
			n.read(time.Millisecond, tree.take)
			tree.poll()
			for len(tree.queue) > 0 {
				tree.listNext()
			}
		}
	}
}

func TestFoldersAreFollowedWithWatchesOrWithout(t *testing.T) {
	for _, watches := range []int{0, 2, mostWatches} {
		root := testenv.Tree(t, map[string]string{"a/b/first": "", "skipped/file": ""})
		tree, await := follow(t, root, watches)
		await("a/b/first")
		testenv.Shell(t, root, "mv a c; mkdir -p a/b; ln -s skipped link; touch a/b/second")
		await("a/b/second")
		testenv.Shell(t, root, "touch c/b/third")
		await("c/b/third")
		if len(tree.byPath) != 5 || (len(tree.polled) == 0) != (watches == mostWatches) {
			t.Error(watches, tree.byPath, tree.polled)
		}
	}
}

func TestLostEventsLeadToARescan(t *testing.T) {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	room, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || room > 100_000 {
		t.Skip("the queue is too long to fill")
	}
	root := testenv.Tree(t, map[string]string{"0": "", "1": ""})
	_, await := follow(t, root, mostWatches)
	await("0")
	for i := range room + 1 {
		file, _ := os.OpenFile(root+"/"+strconv.Itoa(i%2), os.O_WRONLY, 0)
		_ = file.Close()
	}
	testenv.Shell(t, root, "mkdir new; touch new/file")
	await("new/file")
}
