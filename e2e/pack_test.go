package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["pack"] = scriptPack }

// scriptPack, as "pack FILE DIR", makes a package for a test registry: a zip
// or a compressed tar of DIR, by FILE's extension. It sets $sha1 and $sha256.
func scriptPack(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 2 {
		ts.Fatalf("usage: pack FILE DIR")
	}
	file, content := ts.MkAbs(args[0]), os.DirFS(ts.MkAbs(args[1]))
	var archive bytes.Buffer
	if slices.Contains([]string{".zip", ".whl", ".jar"}, filepath.Ext(file)) {
		w := zip.NewWriter(&archive)
		ts.Check(errors.Join(zipFiles(w, content), w.Close()))
	} else {
		compressor := gzip.NewWriter(&archive)
		w := tar.NewWriter(compressor)
		ts.Check(errors.Join(w.AddFS(content), w.Close(), compressor.Close()))
	}
	ts.Check(os.MkdirAll(filepath.Dir(file), 0o755))
	ts.Check(os.WriteFile(file, archive.Bytes(), 0o644))
	ts.Setenv("sha1", fmt.Sprintf("%x", sha1.Sum(archive.Bytes())))
	ts.Setenv("sha256", fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())))
}

// zipFiles is AddFS without entries for folders, which Go's modules may not have.
func zipFiles(w *zip.Writer, content fs.FS) error {
	return fs.WalkDir(content, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(content, name)
		if err != nil {
			return err
		}
		file, err := w.Create(name)
		if err == nil {
			_, err = file.Write(data)
		}
		return err
	})
}
