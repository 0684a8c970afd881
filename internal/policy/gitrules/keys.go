package gitrules

import "strings"

// harmlessKeys lists the keys that, whatever their value, start no program, name
// no file to write or to copy into a commit, and weaken no check. A line holds a
// section, with ".*" if it takes a subsection, and then its names; "*" stands for
// all of them.
const harmlessKeys = `
add ignoreerrors
advice *
am keepcr threeway
apply ignorewhitespace whitespace
author name email
blame ignorerevsfile blankboundary coloring date markignoredlines markunblamablelines showemail showroot
branch autosetupmerge autosetuprebase sort
branch.* merge rebase description vscode-merge-base gh-merge-base github-pr-base-branch github-pr-owner-number
checkout defaultremote guess workers thresholdforparallelism
color *
color.* *
column *
commit cleanup gpgsign status verbose
committer name email
core repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks
core autocrlf eol safecrlf whitespace quotepath abbrev commentchar commentstring longpaths
core sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex trustctime checkstat ignorestat
core compression loosecompression bigfilethreshold commitgraph multipackindex fsync fsyncmethod fscache
core excludesfile deltabasecachelimit packedgitlimit packedgitwindowsize warnambiguousrefs
diff algorithm colormoved colormovedws context indentheuristic interhunkcontext mnemonicprefix noprefix
diff renamelimit renames submodule ignoresubmodules relative wserrorhighlight
extensions objectformat compatobjectformat refstorage worktreeconfig partialclone relativeworktrees preciousobjects
feature experimental manyfiles
fetch prune prunetags parallel recursesubmodules writecommitgraph unpacklimit output all negotiationalgorithm
format pretty signoff subjectprefix numbered
gc auto autodetach autopacklimit aggressivedepth aggressivewindow cruftpacks packrefs writecommitgraph
gc pruneexpire reflogexpire reflogexpireunreachable worktreepruneexpire
gpg format
grep column extendedregexp fullname linenumber patterntype threads
gui encoding geometry wmstate
http postbuffer version lowspeedlimit lowspeedtime
i18n commitencoding logoutputencoding
index sparse threads version skiphash
init defaultbranch
lfs repositoryformatversion fetchinclude fetchexclude concurrenttransfers locksverify
lfs.* access locksverify
log abbrevcommit date decorate excludedecoration follow mailmap showroot
maintenance auto autodetach strategy
merge autostash conflictstyle ff log renamelimit renames renormalize stat verbosity directoryrenames
pack compression deltacachesize depth packsizelimit threads usebitmaps usesparse window windowmemory writereverseindex
protocol version
pull autostash ff rebase
push autosetupremote default followtags recursesubmodules useforceifincludes
rebase abbreviatecommands autosquash autostash forkpoint missingcommitscheck rebasemerges stat updaterefs
receive denycurrentbranch denydeletes denynonfastforwards autogc advertisepushoptions
remote.* fetch push mirror prune prunetags tagopt promisor partialclonefilter skipdefaultupdate skipfetchall
remote.* followremotehead gh-resolved glab-resolved
repack usedeltabaseoffset writebitmaps
rerere autoupdate enabled
sparse expectfilesoutsideofpatterns
stash showincludeuntracked showpatch showstat
status aheadbehind branch relativepaths renames short showstash showuntrackedfiles submodulesummary
submodule active fetchjobs recurse propagatebranches alternatelocation alternateerrorstrategy
submodule.* active branch fetchrecursesubmodules ignore shallow
tag gpgsign sort
uploadpack allowfilter allowanysha1inwant
user name email signingkey useconfigonly
worktree guessremote userelativepaths
`

func (e entry) pattern() string {
	if e.scoped {
		return e.section + ".*"
	}
	return e.section
}

func (e entry) listed() bool {
	prefix := e.pattern() + " "
	for line := range strings.Lines(harmlessKeys) {
		if names, ok := strings.CutPrefix(line, prefix); ok {
			for name := range strings.FieldsSeq(names) {
				if name == e.name || name == "*" {
					return true
				}
			}
		}
	}
	return false
}

// steersPushes reports whether the key holds a URL or chooses a remote.
func (e entry) steersPushes() bool {
	switch e.pattern() + "." + e.name {
	case "remote.*.url", "remote.*.pushurl", "remote.pushdefault", "branch.*.remote", "branch.*.pushremote":
		return true
	}
	return false
}

// harmless reports whether the entry starts no program. Where it sends pushes
// and checkouts is judged apart.
func (e entry) harmless() bool {
	switch key := e.pattern() + "." + e.name; {
	case e.steersPushes(), key == "submodule.*.url":
		_, plain := parseURL(e.value)
		return plain
	case key == "submodule.*.update":
		return !strings.HasPrefix(e.value, "!")
	case key == "core.fsmonitor":
		return e.value == "false"
	case key == "core.worktree":
		return true
	}
	return e.listed()
}
