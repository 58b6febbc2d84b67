package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/folio/folio/keys"
)

// file is a path that send answers for with one line.
type file string

// litter matches what editors, downloads and file managers leave in a directory.
var litter = regexp.MustCompile(`(?i)^(\.|~\$|#.*#$|thumbs\.db$|desktop\.ini$)|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp|bak|orig))$`)

// listFiles expands directories, one level deep and in byte order of the names.
// What the user names is never skipped, and neither is a path that cannot be
// read: it gets its line and its error.
func listFiles(paths []string, database string) (files []file) {
	for _, path := range paths {
		var entries []os.DirEntry
		err := errors.ErrUnsupported
		if isDirectory(path) {
			entries, err = os.ReadDir(path)
		}
		if err != nil {
			files = append(files, file(path))
			continue
		}
		for _, entry := range entries {
			switch child := filepath.Join(path, entry.Name()); {
			case litter.MatchString(entry.Name()):
				log.Printf("skipping %q: hidden or temporary", child)
			case isDirectory(child):
				log.Printf("skipping %q: a directory inside a directory", child)
			case !isPartOf(database, child):
				files = append(files, file(child))
			}
		}
	}
	return files
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isPartOf reports whether path is a SQLite database or one of its side files.
func isPartOf(database, path string) bool {
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		path = strings.TrimSuffix(path, suffix)
	}
	a, errA := os.Stat(database)
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// name is the file's name without its last extension.
func (f file) name() string {
	base := filepath.Base(string(f))
	return strings.TrimSuffix(base, filepath.Ext(base))
}

func (f file) key() keys.Key { return keys.Custom(f.name()) }

// copyMarks matches what a file manager or a browser adds to the name of a copy.
var copyMarks = regexp.MustCompile(`(\s*\(\d+\)|\s+(-\s+)?(copy|copia|kopie)(\s+\d+)?|\.json|\.xml|\s)+$`)

// likeness is equal for names that a person, or another file system, would take
// for the same. They are still different keys.
func (f file) likeness() string {
	folded := cases.Fold().String(norm.NFKC.String(f.name()))
	return strings.TrimSpace(copyMarks.ReplaceAllString(folded, ""))
}

// size is 0 for a file that cannot be read.
func (f file) size() int64 {
	if info, err := os.Stat(string(f)); err == nil {
		return info.Size()
	}
	return 0
}

// read refuses a file of more than limit bytes without reading it.
func (f file) read(limit int) ([]byte, error) {
	// Opening a pipe would wait for a writer, so look first.
	info, err := os.Stat(string(f))
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("the directory %s cannot be listed", f)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", f)
	case info.Size() > int64(limit):
		return nil, fmt.Errorf("the file is too large: it has %d bytes, and the provider's limit is %d", info.Size(), limit)
	}
	source, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer source.Close()
	body := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(source, info.Size()+1)); err != nil {
		return nil, err
	}
	if int64(body.Len()) != info.Size() {
		return nil, errors.New("the file changed while it was read: is it still being written?")
	}
	return body.Bytes(), nil
}
