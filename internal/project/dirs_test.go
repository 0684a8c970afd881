package project

import "testing"

func TestOnlyTheTempFolderThatMacOSChoseIsPassedOver(t *testing.T) {
	const given = "/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T/"
	for dir, want := range map[string]bool{given: true, "/private" + given: true, given + "mine": false, "/Volumes/fast/T": false} {
		if isDefaultOnMacOS(dir) != want {
			t.Errorf("%s is passed over: %v", dir, !want)
		}
	}
}
