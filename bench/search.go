package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// The targets. A start in an empty repository takes about 10 ms, so the first stands for 5 ms more.
const (
	mostOverEmpty    = 1.5
	searchedFolders  = 2_000
	timesMoreFolders = 5
)

// search times the start among many files, where Cordon checks its cache of where credential files are.
func (b *bench) search() error {
	var subjects []*subject
	for _, folders := range []int{0, searchedFolders, timesMoreFolders * searchedFolders} {
		dir := b.scratch + "/search-" + strconv.Itoa(folders)
		if err := newSearchedTree(dir, folders); err != nil {
			return err
		}
		subjects = append(subjects, &subject{dir: dir, every: 1, argv: []string{b.cordon, "run", "--", "true"}})
	}
	if err := measure(b.rounds, subjects...); err != nil {
		return err
	}
	empty, large, larger := subjects[0].median(), subjects[1].median(), subjects[2].median()
	fmt.Printf("a start: %.2f ms, %.2f ms more in %d folders, %.2f ms more in %d\n",
		empty, large-empty, searchedFolders, larger-empty, timesMoreFolders*searchedFolders)
	b.atMost("start in 2,000 folders / in none", large/empty, mostOverEmpty)
	// Part of the search is hidden by init's start, so the time that is added grows faster than the search does.
	b.atMost("start per folder, in 10,000 / in 2,000", larger/large/timesMoreFolders, 1)
	return nil
}

// newSearchedTree makes a repository with a .env file, and spreads manyFiles over the folders, all tracked.
func newSearchedTree(dir string, folders int) error {
	err := command(".", "git", "init", "-q", dir)
	for i := 0; folders > 0 && i < manyFiles && err == nil; i++ {
		folder := filepath.Join(dir, strconv.Itoa(i%folders/100), strconv.Itoa(i%folders))
		err = errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/"+strconv.Itoa(i)+".c", nil, 0o600))
	}
	return errors.Join(err, command(dir, "sh", "-ec", "git add -A; echo API_TOKEN=made-up-9f31c07b > .env"))
}
