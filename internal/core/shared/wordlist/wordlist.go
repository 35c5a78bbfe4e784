// Package wordlist searches tables that are written as one string, which unlike a map costs nothing at start.
package wordlist

import "strings"

// Has reports whether a list, separated by white space, has the word.
func Has(list, word string) bool {
	if !strings.Contains(list, word) {
		return false
	}
	for each := range strings.FieldsSeq(list) {
		if each == word {
			return true
		}
	}
	return false
}
