package journal

// listingFile is the cache of package search.
const listingFile = "listing"

// SearchFile is where the search for credential files keeps what it has found. It is "" if recordsDir is.
func SearchFile(recordsDir string) string {
	if recordsDir == "" {
		return ""
	}
	return recordsDir + "/" + listingFile
}
