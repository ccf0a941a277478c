/*
 * The net effect of some steps, as a tree of the names that they touched.
 *
 * Each name is a slot, which knows what it held before the first step and what it holds now. A
 * rename only changes two slots, so it carries a whole directory, and hard links are slots that
 * hold the same item.
 */
#pragma once

#include "launcher/history/timeline.h"

typedef struct Item Item;

typedef struct {
    Item *dir;
    char *name;
    Item *was, *now; /* NULL for nothing */
    bool known;      /* a record has told what it held */
    bool counts;     /* a step that is to be taken back has changed it */
    bool foreign;    /* someone else has, too */
    bool excluded;   /* what is there is not saved */
    bool covered;    /* the last record was of the host's file, under the held one */

    /* For whoever takes the changes back. */
    bool selected, kept, done;
    bool is_spare; /* a name made up for what is in the way */
} Slot;

/* A file or a directory. */
struct Item {
    Stamp first, last; /* a directory's are only S_IFDIR until a record describes it */
    unsigned last_run; /* whose record `last` is from */
    GSList *homes;     /* of Slot: where it was */
    GSList *places;    /* of Slot: where it is */
    GHashTable *slots; /* of a directory, by name; or NULL */

    const StepRecord *content; /* has its first `first.size` bytes, unless the file does */
    GSList *tails;             /* of StepRecord: ends cut off before that, the last first */
    gint64 written_at;         /* when it was last written, while `last` is not final */
    bool is_root, is_new, is_index, is_additive, is_held;
    bool described, written, counts, foreign;
    bool complete; /* a directory in which a name without a slot was free */

    /* For whoever takes the changes back. */
    bool unlocked, is_rewound, is_in_use, is_listed;
};

typedef struct {
    const char *name;
    const char *was, *now; /* see git_state.h */
    const char *or_now;    /* what it still is if `undo` was killed before git had changed it */
    gint64 time;           /* of its first change */
    bool counts, foreign;
} RefChange;

typedef struct {
    const Timeline *timeline;
    Item *root;
    GPtrArray *items, *slots; /* all of them */
    GHashTable *inodes;       /* to the Item that last had it */
    GPtrArray *refs;          /* of RefChange, in the order of their first change */
    GPtrArray *excluded;      /* of const char *: paths where changes were not saved */
    GPtrArray *rules;         /* of const StepRecord * */
    GPtrArray *gaps;          /* of char *: sentences */
    bool has_unsaved;
} Changeset;

/* An empty one; see playback.h. */
Changeset *changeset_new(const Timeline *timeline);
void changeset_free(Changeset *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Changeset, changeset_free)

static inline bool item_is_dir(const Item *item)
{
    return item && S_ISDIR(item->first.mode);
}

/* Where the slot is now, and where it was. NULL if a directory above it is not, or was not, there.
 */
char *slot_path(const Slot *slot);
char *slot_first_path(const Slot *slot);

/* Whether it holds another item than it did, or a changed one. */
bool slot_is_changed(const Slot *slot);
bool item_is_rewritten(const Item *item);

/* False if only steps that cancel out have changed it: it need not be as they have left it. */
bool slot_counts(const Slot *slot);

bool ref_is_changed(const RefChange *ref);

/* Whether it is as the steps have left it. */
bool item_matches(const Item *item, const Stamp *stamp);

/*
 * The same for the file that has its name. A held copy that has come to equal the host's older file
 * gives way to that, and the next copy of it can even have the same inode number.
 */
bool item_matches_in_place(const Item *item, const Stamp *stamp);

/* For those who learn more from a log or the disk, or change the disk. */
Slot *changeset_slot(Changeset *set, Item *dir, const char *name);
Slot *changeset_slot_at(Changeset *set, const char *path);
Item *changeset_add_item(Changeset *set, const Stamp *stamp, bool is_new);
/* A directory that is made where one was removed is that one again, with its slots. */
Item *changeset_add_to(Changeset *set, Slot *slot, const Stamp *stamp);
/* Empties the slot. Whatever is still below it, someone else has removed. */
void slot_lose(Slot *top);
void slot_set(Slot *slot, Item *item);
void slot_set_unchanged(Slot *slot, Item *item);
/* Someone else has put that there, or nothing. */
void changeset_replace(Changeset *set, Slot *slot, const Stamp *stamp);

/* How many of its first bytes were never saved, because the file still has them. */
off_t item_intact(const Item *item);

/* The rest of its old content, as a descriptor and the *offset in it. ENODATA if there is none. */
Fd changeset_open_saved(const Changeset *set, const Item *item, off_t *offset);

typedef struct {
    unsigned files, refs;
    unsigned lost; /* of the files, those whose old version could not be saved */
    bool git;      /* the index, or another of git's files */
    bool any;
} ChangeCount;

/* Directories count only where no file in them does. */
ChangeCount changeset_count(const Changeset *set);
