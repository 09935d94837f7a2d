/* Leases, approvals and the guarded commit. docs/safety.md has the assumptions and the bounds.
 * tests/domain/test_model_check.py sets COMMITTERS, COMMANDS and TIMEOUTS. Every other flag plants one bug.
 */
#define NOBODY 0
/* Spin prints the expression that fails, and so the invariant's name. */
#define invariant(name, holds) name = (holds); assert(name)
hidden byte true_answer, one_lead, epochs_rise, fenced, as_read, used_once, basis_stands, worked_once, claims_match;

mtype = { TAKE, END, FINISH, WRITE, PROPOSE, EDIT, APPROVE, UNDERMINE, EXECUTE, PENDING, APPROVED, EXECUTED, VOID };

/* One subject, one action and the fact that it is based on. No statement outlives a restore, so seq serves as hash. */
typedef Graph {
    byte seq;
    byte lead, epoch, floor, led_since;
    mtype status;
    byte id, action, action_since;
    bool undermined, finished;
    bool has_outdated_claims  /* The action was edited, and its claims were neither confirmed nor dropped. */
};
typedef Statement { mtype command; byte agent, epoch, seen, expected, landings; Graph draft };

Graph db, backup, blank;
Statement sent[COMMITTERS];
byte commands, timeouts, busy;
bool backed_up, restored;
byte page_id, page_version, page_action, page_epoch;  /* What the reviewer has read. It outlives a restore. */
byte highest_epoch;  /* This and the next are history, which no restore undoes. */
bool used;

#define my sent[me]
#define d my.draft
#define live(g) (g.status == PENDING || g.status == APPROVED)
/* Differs from any made before, even at the same seq of a lost tail. Transaction.generate_id uses the time for that. */
#define fresh (2 * d.seq + restored)

inline copy(to, from) {
    to.seq = from.seq; to.lead = from.lead; to.epoch = from.epoch; to.floor = from.floor;
    to.led_since = from.led_since; to.status = from.status; to.id = from.id; to.action = from.action;
    to.action_since = from.action_since; to.undermined = from.undermined; to.finished = from.finished;
    to.has_outdated_claims = from.has_outdated_claims
}

#ifdef IGNORE_EPOCH
#define is_held (d.lead == my.agent)
#else
#define is_held (d.lead == my.agent && d.epoch == my.epoch)
#endif

#ifdef FENCE_ONLY_GUARDED
#define admits_unguarded true
#else
#define admits_unguarded is_held
#endif

#ifdef IGNORE_FINISHED
#define is_open true
#else
#define is_open (!d.finished)
#endif

#ifdef KEEP_CLAIMS
#define edit_keeps_claims true
#else
#define edit_keeps_claims false
#endif

#ifdef IGNORE_VERSION
#define unchanged true
#else
#define unchanged (d.action_since <= page_version && d.led_since <= page_version && page_version <= my.expected)
#endif

#ifdef ID_FROM_SEQ
#define new_id d.seq
#else
#define new_id fresh
#endif

#ifdef NO_GUARD
#define guard true
#else
#define guard (db.seq == my.expected)
#endif

/* Either agent calls, with the newest epoch or, in a message that was delayed, the first. */
inline caller() {
    if :: my.agent = 1 :: my.agent = 2 fi;
    if :: my.epoch = highest_epoch :: my.epoch = 1 fi
}

/* memory/domain. A refusal alters none of these records, so it leaves my.command unset. */
inline decide() {
    if
    :: d.lead == NOBODY && is_open ->
        my.command = TAKE; d.led_since = d.seq; d.epoch = (d.epoch > d.floor -> d.epoch : d.floor) + 1;
        if :: d.lead = 1 :: d.lead = 2 fi
    :: d.lead != NOBODY -> my.command = END; d.lead = NOBODY  /* Released, expired or reassigned. */
    :: d.lead != NOBODY -> my.command = FINISH; d.lead = NOBODY; d.finished = true
    :: caller(); if :: is_held -> my.command = WRITE :: else fi  /* A guarded claim. */
    :: caller(); if :: admits_unguarded -> my.command = WRITE :: else fi  /* An unguarded, single-valued one. */
    :: !d.status ->
        my.command = PROPOSE; d.status = PENDING; d.id = new_id; d.action = fresh; d.action_since = d.seq
    :: d.status == PENDING ->
        my.command = EDIT; d.action = fresh; d.action_since = d.seq; d.has_outdated_claims = edit_keeps_claims
    :: d.status == PENDING && d.id == page_id && unchanged ->
        my.command = APPROVE; my.seen = page_action; my.epoch = page_epoch; d.status = APPROVED
    :: live(d) && !d.undermined ->
        my.command = UNDERMINE; d.undermined = true;
#ifndef KEEP_UNDERMINED
        d.status = VOID
#endif
    :: d.status == APPROVED ->
        caller();
        if
        :: is_held ->
            my.command = EXECUTE;
#ifndef KEEP_USED
            d.status = EXECUTED
#endif
        :: else
        fi
    fi
}

/* A copy of the statement reaches the database. It is judged by the graph as it is, not as it was read. */
inline arrive() {
    if
    :: guard ->
        invariant(one_lead, my.command != TAKE || db.lead == NOBODY);
        invariant(epochs_rise, my.command != TAKE || d.epoch > highest_epoch);
        invariant(fenced, my.command != WRITE && my.command != EXECUTE || db.lead == my.agent && db.epoch == my.epoch);
        invariant(as_read, my.command != APPROVE || db.action == my.seen && db.epoch == my.epoch);
        invariant(basis_stands, my.command != EXECUTE || !db.undermined);
        invariant(worked_once, my.command != TAKE || !db.finished);
        invariant(claims_match, my.command != EXECUTE || !db.has_outdated_claims);
        invariant(used_once, my.command != EXECUTE || !used);
        if
        :: my.command == TAKE -> highest_epoch = d.epoch
        :: my.command == PROPOSE -> used = false
        :: my.command == EXECUTE -> used = true
        :: else
        fi;
        copy(db, d); my.landings++; ok = true
    :: else -> ok = false
    fi
}

inline forget() {
    copy(d, blank); my.command = 0; my.agent = 0; my.epoch = 0; my.seen = 0; my.expected = 0; my.landings = 0;
    ok = false; answer = false; busy--
}

/* memory/storage. Others run between the atomic steps. Deciding again after a miss is just another command. */
proctype committer(byte me) {
    bool ok, answer, in_flight;
end:
    do
    :: atomic {
            commands < COMMANDS -> busy++;
            copy(d, db); my.expected = d.seq; d.seq++;
            decide();
            if :: my.command -> commands++ :: else -> forget(); goto end fi
        };
        if
        :: atomic { arrive(); forget() }
        :: atomic { timeouts < TIMEOUTS -> timeouts++; in_flight = true };
            /* The first copy lands before the second, after it, or never. */
            atomic { if :: arrive(); ok = false; in_flight = false :: skip fi };
            atomic { arrive(); answer = ok };
#ifndef TRUST_RESEND
            answer = answer || my.landings > 0;  /* confirm_event */
#endif
            atomic {
                if :: in_flight -> arrive() :: skip fi;
                /* Told no, the committer decides again, so a wrong no applies a command twice. */
                invariant(true_answer, my.landings == answer);
                in_flight = false; forget()
            }
        fi
    od
}

/* Cordon is stopped, and the log falls back to any earlier point. */
inline restore() {
    copy(db, backup); copy(backup, blank); db.seq++; restored = true;
#ifndef RESTORE_KEEPS_EPOCHS
    db.floor = COMMANDS;  /* Above any that can have been issued. The lost tail is not there to ask. */
#endif
    if
#ifndef RESTORE_KEEPS_PENDING
    :: db.status == PENDING -> db.status = VOID
#endif
#ifndef RESTORE_KEEPS_APPROVED
    :: db.status == APPROVED -> db.status = VOID
#endif
    :: else
    fi
}

init {
    byte n;
    atomic { for (n : 0 .. COMMITTERS - 1) { run committer(n) } };
end:
    do
    :: d_step {
            db.status == PENDING ->
            page_id = db.id; page_version = db.seq; page_action = db.action; page_epoch = db.epoch
        }
    :: d_step { !backed_up -> copy(backup, db); backed_up = true }
    :: d_step { backed_up && !restored && !busy -> restore() }
    od
}
