// A link in C, written against docs/abi.md. It gives each framework the zones of the lowest tier
// in the table `tiers` first, spreads it over those one task at a time, and counts its offers.

#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(name)))
#define IMPORT(name) __attribute__((import_module("proffer"), import_name(name)))
#define TEXT(literal) {literal, sizeof(literal) - 1}

__asm__(".section .custom_section.proffer.manifest,\"\",@\n"
        ".asciz \"abi=2\"\n"
        ".asciz \"name=thrifty\"\n"
        ".asciz \"version=1.0\"\n"
        ".asciz \"description=Spreads each framework over the cheapest zones\"\n");

// The records, each as far as this link reads it.

typedef struct { const void *address; uint32_t len; } Span;
typedef struct { int64_t common[5]; Span other; } Amounts;
typedef struct { double numbers[6]; } Rank;
typedef struct { uint32_t tasks, open_offers, least, values; } Count;
typedef struct { Span offers, agents; } Plan;
typedef struct { uint32_t flags, abstains; double wake_at; Span state, summary; } Reply;
typedef struct { uint32_t size, open_offers; uint64_t key; Span id, name, region, zone; } Agent;

typedef struct {
    uint32_t size, flags, stage, agent_count;
    double now;
    uint64_t seed;
    double interval;
    Span settings;
    Amounts total, scalar_total;
    Span minimums, unshared_names, agents, roles, frameworks;
    Amounts free, used;
    Span state;
    Reply *reply;
    const void *placing;
} Round;

typedef struct {
    uint32_t size, flags;
    Span reason, caps;
    double expires_in, refusal_at_most;
    uint32_t at_most_tasks, waives;
} Verdict;

IMPORT("fail") _Noreturn void fail(const char *text, uint32_t len);
IMPORT("expect_name") void expect_name(uint32_t kind, const char *text, uint32_t len);
IMPORT("count_by") void count_by(const void *framework, const Span names[2], Count *count);
IMPORT("read_cell") uint32_t read_cell(const Span names[3], char *room, uint32_t len);

enum { ROUND_LAST_LINK = 4, EXPECT_TABLE = 4, VERDICT_BOUNDS_TASKS = 4 };
enum { REPLY_LINK = 1, REPLY_REMEMBERS = 2, REPLY_NEW_STATE = 4 };
enum { RANKS_OF_AGENTS_ROLES_AND_FRAMEWORKS = 7 };

static const Span TIERS = TEXT("tiers");
static const Round *this_round;

EXPORT("proffer_begin") void begin(const Round *round) {
    // The last link would have to apply Mesos's rules and drf's ranks, so that is left to drf.
    if (round->flags & ROUND_LAST_LINK) {
        static const Span words = TEXT("it needs a link after it, as in thrifty+drf");
        fail(words.address, words.len);
    }
    this_round = round;
    round->reply->flags = REPLY_LINK | REPLY_REMEMBERS;
    round->reply->abstains = RANKS_OF_AGENTS_ROLES_AND_FRAMEWORKS;
    expect_name(EXPECT_TABLE, TIERS.address, TIERS.len);
}

// Every module exports these three. This one has abstained, so none is called.
#define UNUSED(name, function) \
    EXPORT(name) void function(void *list, uint32_t len, Rank *ranks) { (void)list, (void)len, (void)ranks; }
UNUSED("proffer_rank_agents", rank_agents)
UNUSED("proffer_rank_roles", rank_roles)
UNUSED("proffer_rank_frameworks", rank_frameworks)

// A tier is one digit, and a zone that has none comes last.
static double tier(const Agent *agent) {
    char digit;
    const Span names[3] = {TIERS, agent->zone, TEXT("tier")};
    return read_cell(names, &digit, 1) == 1 ? digit - '0' : 10;
}

EXPORT("proffer_rank_placements")
void rank_placements(const Agent *const *agents, uint32_t len, Rank *ranks) {
    for (uint32_t i = 0; i < len; i++) {
        Count count;
        count_by(this_round->placing, (Span[2]){TEXT("zone"), agents[i]->zone}, &count);
        ranks[i] = (Rank){{tier(agents[i]), count.tasks + count.open_offers}};
    }
}

// The agents of a zone are alike. Frameworks have no classes, as each offer changes their order.
EXPORT("proffer_classify_agents")
void classify_agents(const Agent *const *agents, uint32_t len, uint64_t *classes) {
    for (uint32_t i = 0; i < len; i++) {
        const uint8_t *zone = agents[i]->zone.address;
        classes[i] = 0xcbf29ce484222325;
        for (uint32_t at = 0; at < agents[i]->zone.len; at++) {
            classes[i] = (classes[i] ^ zone[at]) * 0x100000001b3;
        }
    }
}

EXPORT("proffer_filter") uint32_t filter(void *offers, uint32_t len, Verdict *verdict) {
    (void)offers, (void)len;
    *verdict = (Verdict){.size = sizeof(Verdict), .flags = VERDICT_BOUNDS_TASKS, .at_most_tasks = 1};
    return 0;
}

EXPORT("proffer_remember") void remember(const Plan *plan) {
    static uint64_t offers;
    __builtin_memcpy(&offers, this_round->state.address, this_round->state.len);
    offers += plan->offers.len;
    this_round->reply->flags |= REPLY_NEW_STATE;
    this_round->reply->state = (Span){&offers, sizeof(offers)};
}
