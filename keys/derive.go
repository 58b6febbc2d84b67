package keys

import (
	"math"
	"strconv"
)

// maxVersion fits an int on every platform, so any process can read any key.
const maxVersion = math.MaxInt32

// Revision returns the key of the nth version of a corrected document:
// pedido-1042~v2. Revision 1 has no suffix. A version that k already has is
// replaced.
func (k Key) Revision(n int) Key {
	switch {
	case k.text == "":
		return k.failed()
	case n < 1 || n > maxVersion:
		return invalid("version is %d, and must be from 1 to %d", n, maxVersion)
	case n == 1:
		return k.Base()
	}
	return Key{text: k.Base().text + versionMark + strconv.Itoa(n)}
}

// Version returns the n given to [Key.Revision]: 1 for a key never revised, and
// 0 for an invalid one.
func (k Key) Version() int {
	if k.text == "" {
		return 0
	}
	_, digits := cutVersion(k.text)
	if digits == "" {
		return 1
	}
	n, _ := strconv.Atoi(digits) // Revision and Parse checked it
	return n
}

// Base returns k without its version: the key that all its revisions share.
func (k Key) Base() Key {
	k.text, _ = cutVersion(k.text)
	return k
}

// Child returns the key of one item or sub-operation of k:
// Order("1042").Child("linea-3") is pedido-1042/linea-3. Different parents or
// parts always give different keys, so each revision has its own children, and
// each child starts at version 1. A parent too long to leave room for the part is
// replaced by its digest.
func (k Key) Child(part string) Key {
	if k.text == "" {
		return k.failed()
	}
	if fault := check("child part", part); fault != "" {
		return Key{fault: fault}
	}
	parent, part := k.text, escape(part)
	if len(parent)+len(childMark)+len(part) > maxBaseBytes {
		parent = digestMark + digest(parent)
	}
	return Key{text: parent + childMark + part}
}
