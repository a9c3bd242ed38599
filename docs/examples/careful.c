// A policy in C, written against docs/abi.md. It fills the busiest agent first, offers a few cpus
// at a time, and keeps a framework off an agent on which two of its tasks have failed.

#include <stddef.h>
#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(name)))
#define IMPORT(name) __attribute__((import_module("proffer"), import_name(name)))
#define TEXT(literal) {literal, sizeof(literal) - 1}

// A field that lies past the end of an older host's record reads as zero.
#define FIELD(record, field) \
    ((const char *)(&(record)->field + 1) <= (const char *)(record) + (record)->size \
         ? (record)->field                                                           \
         : 0)

__asm__(".section .custom_section.proffer.manifest,\"\",@\n"
        ".asciz \"abi=1\"\n"
        ".asciz \"name=careful\"\n"
        ".asciz \"version=1.0\"\n"
        ".asciz \"description=Packs agents, and avoids those on which tasks have failed\"\n");

IMPORT("fail") _Noreturn void fail(const char *text, uint32_t len);

// The records, each as far as this policy reads it.

typedef struct { const void *address; uint32_t len; } Span;
typedef struct { int64_t cpus, mem, disk, gpus, ports; Span other; } Amounts;
typedef struct { Span name; double amount; } Cap;
typedef struct { double numbers[6]; } Rank;

typedef struct {
    uint32_t size, flags, stage, agent_count;
    double now;
    uint64_t seed;
    double interval;
    Span settings;
} Round;

typedef struct {
    uint32_t size, open_offers;
    uint64_t key;
    Span id, name, region, zone, attributes;
    Amounts total, free;
} Agent;

typedef struct {
    uint32_t size, parent;
    uint64_t key;
    Span path;
    double weight;
    Span guarantees, limits;
    Amounts allocated;
} Role;

typedef struct {
    uint32_t size, flags, capabilities, role;
    uint64_t key, arrival;
    Span id, name, principal, labels, minimums, usage;
    Amounts demand, used, allocated;
} Framework;

typedef struct {
    uint32_t size;
    const Agent *agent;
    const Framework *framework;
    const Amounts *resources;
    uint32_t executors, tasks, failures;
} Offer;

typedef struct {
    uint32_t size, flags;
    Span reason, caps;
    double expires_in, refusal_at_most;
} Verdict;

enum { VERDICT_EXPIRES = 1 };

static Cap max_cpus = {TEXT("cpus"), 4};

EXPORT("proffer_describe") const Span *describe(void) {
    static const Span json = TEXT(
        "{\"settings\":[{\"name\":\"max_cpus\",\"type\":\"integer\","
        "\"description\":\"The most cpus in one offer.\"}],\"defaults\":{\"max_cpus\":4}}");
    return &json;
}

// The host has checked the settings against the description, so they are {} or {"max_cpus":N}.
EXPORT("proffer_begin") void begin(const Round *round) {
    const char *json = round->settings.address;
    if (round->settings.len == sizeof("{}") - 1) {
        return;
    }
    max_cpus.amount = 0;
    for (json += sizeof("{\"max_cpus\":") - 1; *json >= '0' && *json <= '9'; json++) {
        max_cpus.amount = max_cpus.amount * 10 + (*json - '0');
    }
    if (max_cpus.amount < 1) {
        static const Span words = TEXT("max_cpus must be at least 1");
        fail(words.address, words.len);
    }
}

EXPORT("proffer_rank_agents")
void rank_agents(const Agent *const *agents, uint32_t len, Rank *ranks) {
    for (uint32_t i = 0; i < len; i++) {
        ranks[i] = (Rank){{(double)agents[i]->free.cpus}};
    }
}

EXPORT("proffer_rank_roles")
void rank_roles(const Role *const *roles, uint32_t len, Rank *ranks) {
    for (uint32_t i = 0; i < len; i++) {
        ranks[i] = (Rank){{(double)roles[i]->allocated.cpus / roles[i]->weight}};
    }
}

EXPORT("proffer_rank_frameworks")
void rank_frameworks(const Framework *const *frameworks, uint32_t len, Rank *ranks) {
    for (uint32_t i = 0; i < len; i++) {
        ranks[i] = (Rank){{(double)frameworks[i]->allocated.cpus, (double)frameworks[i]->arrival}};
    }
}

EXPORT("proffer_filter")
uint32_t filter(const Offer *const *offers, uint32_t len, Verdict *verdict) {
    verdict->size = sizeof(Verdict);
    for (uint32_t i = 0; i < len; i++) {
        if (offers[i]->resources->cpus == 0) {
            verdict->reason = (Span)TEXT("no cpus are free");
        } else if (FIELD(offers[i], failures) >= 2) {
            verdict->reason = (Span)TEXT("two of its tasks have failed here");
        } else {
            verdict->caps = (Span){&max_cpus, 1};
            verdict->flags = VERDICT_EXPIRES;
            verdict->expires_in = 30;
            return i;
        }
    }
    return len;
}
