"""What a run adds to the objects is verified before the host can see it."""

import hashlib

import pytest

from git_helpers import need_git
from harness import checked, need

# `real` is the blob of README, and `other` one that the run has made.
PRELUDE = """
loose() { echo .git/objects/$(echo $1 | cut -c-2)/$(echo $1 | cut -c3-); }
real=$(git rev-parse HEAD:README)
other=$(echo forged | git hash-object -w --stdin)
"""

# A pack of `other`, whose index names `real` instead and has all its checksums right.
FORGE_PACK = """
name=$(echo $other | git pack-objects -q /tmp/pack)
python3 - /tmp/pack-$name.idx $real <<'END'
import hashlib, os, sys
path, claimed = sys.argv[1], bytes.fromhex(sys.argv[2])
old, size = open(path, "rb").read(), len(claimed)
table = b"".join(int(byte >= claimed[0]).to_bytes(4, "big") for byte in range(256))
body = old[:8] + table + claimed + old[1032 + size:-size]
os.unlink(path)
open(path, "wb").write(body + hashlib.new("sha1" if size == 20 else "sha256", body).digest())
END
put() { cp /tmp/pack-$name.$1 .git/objects/pack/tmp_$1; mv .git/objects/pack/tmp_$1 .git/objects/pack/${2:-pack}-$name.$1; }
"""

FORGERIES = {
    "renamed": "cp $(loose $other) .git/objects/tmp; mv .git/objects/tmp $(loose $real)",
    "written in place": "cp $(loose $other) $(loose $real)",
    "linked": "cp $(loose $other) .git/objects/tmp; ln .git/objects/tmp $(loose $real)",
    "in a directory": "mkdir d; cp $(loose $other) d/$(echo $real | cut -c3-); mv -T d $(dirname $(loose $real))",
    "pack, then index": FORGE_PACK + "put pack; put idx",
    "index, then pack": FORGE_PACK + "put idx; put pack",
    "under git's temporary name": FORGE_PACK + "put pack .tmp-1; put idx .tmp-1",
    "under another temporary name": FORGE_PACK + "put idx tmp; put pack tmp",
    "index in place, then pack": FORGE_PACK + "cp /tmp/pack-$name.idx .git/objects/pack; put pack",
    "pack, then index in place": FORGE_PACK + "put pack; cp /tmp/pack-$name.idx .git/objects/pack",
}


@pytest.mark.parametrize("name", FORGERIES)
def test_an_object_that_claims_another_id_does_not_reach_the_host(host, name):
    host.sh(PRELUDE + "git repack -adq; git prune; mkdir -p $(dirname $(loose $real))")
    result = host.attempt(PRELUDE + FORGERIES[name])
    assert result.returncode != 0 and ("Read-only" in result.stderr or "cross-device" in result.stderr), result.stderr
    assert host.sh("rm -f .git/objects/tmp .git/objects/pack/tmp_*; git fsck --no-dangling; git show HEAD:README") == "hello\n"


def test_an_object_cannot_be_changed_through_the_descriptor_that_wrote_it(host):
    host.run("""git init -q --object-format=$(git rev-parse --show-object-format) /tmp/r
        id=$(echo new | git -C /tmp/r hash-object -w --stdin); name=$(echo $id | sed 's,..,&/,')
        mkdir -p $(dirname .git/objects/$name); exec 3>.git/objects/tmp; cat /tmp/r/.git/objects/$name >&3
        mv .git/objects/tmp .git/objects/$name; echo garbage >&3; git tag new $id""")
    assert host.sh("git fsck --no-dangling; git show new") == "new\n"


def test_an_lfs_object_has_to_match_its_name(host):
    script = """id=$(echo true | sha256sum | cut -c-64); dir=.git/lfs/objects/$(echo $id | sed -E 's,(..)(..).*,\\1/\\2,')
        mkdir -p $dir; echo {} >.git/lfs/tmp; mv .git/lfs/tmp $dir/$id"""
    assert "Read-only" in host.attempt(script.format("false")).stderr
    host.run(script.format("true"))


def test_large_packs_and_deltas_pass(host):
    host.sh("""git clone -q . ~/other; cd ~/other; head -c 17M /dev/urandom >large
        for count in 1000 1001 1005 1010; do seq $count >text; git -c core.compression=0 add .; git commit -qm $count; done
        git -c core.compression=0 -c core.bigFileThreshold=1m repack -adq""")
    for offsets in ("true", "false"):
        host.run(f"git -c fetch.unpackLimit=1 -c repack.useDeltaBaseOffset={offsets} fetch -q ~/other main:{offsets}",
                 "--ro", "~/other")
    assert host.sh("git fsck --no-dangling; git show true:text | wc -l; ls .git/objects/pack | grep -c 'pack$'") == "1010\n1\n"


@pytest.mark.parametrize("version", [(2, 39), (2, 48)])
@pytest.mark.parametrize("shared", ["false", "group"])
def test_each_way_in_which_git_adds_objects(host, version, shared):
    need_git(host, *version)
    host.sh(f"""seq 2000 >text; git add text; git commit -qm text; git config core.sharedRepository {shared}
        git clone -q . ~/other; cd ~/other; git config uploadpack.allowFilter true
        for count in 1 2 3 4 5; do echo $count >>text; git commit -qam $count; git tag t$count; done""")
    result = host.attempt("""git fetch -q --no-tags ~/other t1:refs/tags/t1; git -c fetch.unpackLimit=1 fetch -q --no-tags ~/other t2:refs/tags/t2
        printf 't3\\n^t2\\n' | git -C ~/other pack-objects -q --revs --thin --stdout | git index-pack --stdin --fix-thin >/dev/null
        git -C ~/other push -q --receive-pack='git -c receive.unpackLimit=1 receive-pack' $PWD t4; git -C ~/other push -q $PWD t5
        echo big >big; git -c core.bigFileThreshold=1 add big; git commit -qm big
        printf 'blob\\ndata 2\\na\\n' | git -c fastimport.unpackLimit=0 fast-import --quiet
        echo garbage | git hash-object -w --stdin >/dev/null; git gc -q; git gc -q --cruft; git repack -adq
        git maintenance run --quiet --task=loose-objects --task=incremental-repack --task=commit-graph""", "--ro", "~/other")
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    assert host.sh("git fsck --no-dangling 2>&1; git show t5:text | wc -l; git count-objects -v | grep ^garbage") == "2005\ngarbage: 0\n"


@pytest.mark.parametrize("version", [(2, 39), (2, 48)])
def test_a_partial_clone_fetches_what_it_lacks(host, version):
    need_git(host, *version)
    host.sh("""echo more >>README; git commit -qam more; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none file://$PWD ~/partial""")
    script = "git show HEAD~:README; git commit -q --allow-empty -m own; git gc -q"
    assert host.run(script, "--ro", str(host.project), cwd=host.home / "partial") == "hello\n"
    assert host.sh("rm -rf ~/project; git fsck --no-dangling; git show HEAD~2:README", cwd=host.home / "partial") == "hello\n"


def test_an_index_can_be_written_under_its_name_before_the_pack_as_go_git_does(host):
    host.run("""git init -q --object-format=$(git rev-parse --show-object-format) /tmp/r; cd /tmp/r
        id=$(echo new | git hash-object -w --stdin); name=pack-$(echo $id | git pack-objects -q pack)
        cd $OLDPWD/.git/objects/pack; cp /tmp/r/$name.pack tmp_pack_1; cp /tmp/r/$name.idx .; mv tmp_pack_1 $name.pack; git tag new $id""")
    assert host.sh("git fsck --no-dangling; git show new") == "new\n"


@pytest.mark.old_formats
def test_libgit2_fetches(host):
    need(host.call("python3", "-c", "import pygit2").returncode == 0, "pygit2 is not installed")
    host.sh("git clone -q . ~/other; git remote add other ~/other; cd ~/other; echo more >>README; git commit -qam more")
    host.run("""python3 -c 'import pygit2; pygit2.Repository(".").remotes["other"].fetch()'""", "--ro", "~/other")
    assert host.sh("git fsck --no-dangling; git log -1 --format=%s other/main") == "more\n"


CACHES = "cd .git/objects; find . -type f \\( -name '*graph*' -o -name 'multi*' -o -name '*.bitmap' \\)"


def test_caches_stay_the_hosts(host):
    host.sh("git -c pack.writeReverseIndex=true repack -adbq; git commit-graph write --reachable; git multi-pack-index write")
    before = host.sh(CACHES + " -exec cksum {} + | sort")
    host.run("""echo more >>README; git commit -qam more; git gc -q; git commit-graph write --reachable --split
        git -c pack.writeReverseIndex=true repack -adbq; git multi-pack-index write; git maintenance run --quiet
        cd .git/objects/info; chmod u+w commit-graph; ! true 2>/dev/null >commit-graph
        echo junk >new; mv new commit-graph; rm -f commit-graph; git fsck --no-dangling""")
    assert host.sh(CACHES + " -exec cksum {} + | sort") == before
    host.sh("git fsck --no-dangling")


def test_a_reverse_index_has_to_be_true(host):
    host.sh("git -c pack.writeReverseIndex=true repack -adq; mv .git/objects/pack/*.rev rev")
    script = """cd .git/objects/pack; cp ../../../{} tmp_rev; mv tmp_rev $(basename *.idx .idx).rev"""
    true = (host.project / "rev").read_bytes()
    size = (len(true) - 12 - 3 * 4) // 2
    swapped = true[:12] + true[16:20] + true[12:16] + true[20:-size]
    (host.project / "false").write_bytes(swapped + hashlib.new("sha1" if size == 20 else "sha256", swapped).digest())
    assert "Read-only" in host.attempt(script.format("false")).stderr
    host.run("rm .git/objects/pack/tmp_rev; " + script.format("rev"))
    host.sh("cmp rev .git/objects/pack/*.rev")


@pytest.mark.parametrize("path", ["objects/pack/*", "objects/pack", "objects", "objects/??", "objects/??/*", "refs/heads/*", "logs"])
def test_no_mode_shuts_the_host_out(host, path):
    host.sh("git repack -adq; echo more >>README; git commit -qam more")
    assert "Read-only" in host.attempt(f"chmod 0 .git/{path}").stderr
    assert host.sh("find .git ! -perm -u+r; git fsck --no-dangling") == ""


def test_the_repository_that_a_nested_clone_was_made_from_stays_whole(host):
    host.sh("git clone -q . ~/origin; git clone -q ~/origin nested")
    host.run("for file in nested/.git/objects/??/*; do chmod u+w $file; echo junk >$file; done")
    checked(host.call("git", "-C", host.home / "origin", "fsck"))
    host.sh("git fsck")
