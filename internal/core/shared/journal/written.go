package journal

import (
	"crypto/sha256"
	"fmt"
)

// WrittenFact is the fact for a Memory that a sandbox has written a credential file with this content. Such a file is
// no secret from later runs.
func WrittenFact(content []byte) string {
	return fmt.Sprintf("%s%x", WrittenKind, sha256.Sum256(content))
}

// SettingFact is WrittenFact for one value in a file of the user's.
func SettingFact(key, value string) string { return WrittenFact([]byte(key + "=" + value)) }

// WrittenKind starts each WrittenFact.
const WrittenKind = "written "
