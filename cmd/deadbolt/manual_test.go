package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const top = "../.."

var (
	markdownLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation  = regexp.MustCompile(`[^\w -]`)
	pageMention  = regexp.MustCompile(`(?:^|[\s("])(docs/[a-z-]+\.md)`)
	codeMention  = regexp.MustCompile("`((?:internal|cmd|e2e|scripts)/[a-z0-9_./*-]+)`")
)

func anchors(t *testing.T, page string) []string {
	var found []string
	for _, match := range heading.FindAllStringSubmatch(readFile(t, page), -1) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(top + "/docs/*.md")
	front, _ := filepath.Glob(top + "/*.md")
	readme := readFile(t, top+"/README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("README.md does not list %s", page)
		}
	}
	for _, page := range slices.Concat(pages, front) {
		text := readFile(t, page)
		for _, link := range markdownLink.FindAllStringSubmatch(text, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link[1])
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, link[1])
			}
		}
		for _, mention := range codeMention.FindAllStringSubmatch(text, -1) {
			if found, _ := filepath.Glob(filepath.Join(top, mention[1])); found == nil {
				t.Errorf("%s names %s, which does not exist", page, mention[1])
			}
		}
	}
}

func TestTheCodeNamesOnlyPagesThatExist(t *testing.T) {
	err := filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, mention := range pageMention.FindAllStringSubmatch(readFile(t, path), -1) {
			if _, err := os.Stat(filepath.Join(top, mention[1])); err != nil {
				t.Errorf("%s names %s, which does not exist", path, mention[1])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
