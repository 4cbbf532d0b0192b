/* Sums of real floats in NumPy's order, for results side by side. Included once for each `T`.

   Along memory, NumPy halves the terms until at most `BLOCK` are left, and deals those to eight
   totals. Across memory, it takes one after another. */

#define AT(address) (*(T *)(address))
#define WIDE ((int)(128 / sizeof(T))) /* lanes whose totals stay in registers */

/* totals += each term in turn */
VECTORIZED static void NAMED(add_in_turn)(const Fold *fold, const char *terms, Index count,
                                          char *totals) {
    const Index step = fold->step, lane_step = fold->lane_step, total_step = fold->total_step;
    Index lane = 0;
    if (lane_step == sizeof(T) && total_step == sizeof(T))
        for (; lane + WIDE <= fold->lanes; lane += WIDE) {
            T sums[WIDE];
            for (int i = 0; i < WIDE; i++) sums[i] = ((T *)totals)[lane + i];
            for (Index term = 0; term < count; term++)
                for (int i = 0; i < WIDE; i++)
                    sums[i] += ((const T *)(terms + term * step))[lane + i];
            for (int i = 0; i < WIDE; i++) ((T *)totals)[lane + i] = sums[i];
        }
    for (; lane < fold->lanes; lane += 4) {
        Index own[4];
        T sums[4];
        for (int i = 0; i < 4; i++) {
            own[i] = Py_MIN(lane + i, fold->lanes - 1);
            sums[i] = AT(totals + own[i] * total_step);
        }
        for (Index term = 0; term < count; term++)
            for (int i = 0; i < 4; i++) sums[i] += AT(terms + term * step + own[i] * lane_step);
        for (int i = 0; i < 4; i++) AT(totals + own[i] * total_step) = sums[i];
    }
}

#define SUM_BLOCK(LANES, step, lane_step)                                                          \
    for (; lane + LANES <= lanes; lane += LANES) {                                                 \
        const char *first = terms + lane * (lane_step);                                            \
        T part[TOTALS][LANES];                                                                     \
        Index term = TOTALS;                                                                       \
        for (int k = 0; k < TOTALS; k++)                                                           \
            for (int i = 0; i < LANES; i++) part[k][i] = AT(first + k * (step) + i * (lane_step)); \
        for (; term + TOTALS <= count; term += TOTALS)                                             \
            for (int k = 0; k < TOTALS; k++)                                                       \
                for (int i = 0; i < LANES; i++)                                                    \
                    part[k][i] += AT(first + (term + k) * (step) + i * (lane_step));               \
        for (int i = 0; i < LANES; i++)                                                            \
            sums[lane + i] = ((part[0][i] + part[1][i]) + (part[2][i] + part[3][i])) +             \
                             ((part[4][i] + part[5][i]) + (part[6][i] + part[7][i]));              \
        for (; term < count; term++)                                                               \
            for (int i = 0; i < LANES; i++)                                                        \
                sums[lane + i] += AT(first + term * (step) + i * (lane_step));                     \
    }

VECTORIZED static void NAMED(sum_block)(const Fold *fold, const char *terms, Index count,
                                        Index lanes, T *__restrict sums) {
    const Index step = fold->step, lane_step = fold->lane_step, size = sizeof(T);
    Index lane = 0;
    if (lane_step == size) SUM_BLOCK(WIDE / 4, step, size)
    if (step == size) SUM_BLOCK(1, size, lane_step)
    SUM_BLOCK(1, step, lane_step)
}

/* There are at least `TOTALS` terms. */
static void NAMED(sum_halves)(const Fold *fold, const char *terms, Index count, Index lanes,
                              T *sums) {
    T later[CHUNK];
    const Index half = count / 2 - count / 2 % TOTALS;
    if (count <= BLOCK) {
        NAMED(sum_block)(fold, terms, count, lanes, sums);
        return;
    }
    NAMED(sum_halves)(fold, terms, half, lanes, sums);
    NAMED(sum_halves)(fold, terms + half * fold->step, count - half, lanes, later);
    for (Index lane = 0; lane < lanes; lane++) sums[lane] += later[lane];
}

/* totals += the terms, which are first added pairwise. The totals are zero. */
static void NAMED(add_pairwise)(const Fold *fold, const char *terms, Index count, char *totals) {
    T sums[CHUNK];
    if (count < TOTALS) {
        NAMED(add_in_turn)(fold, terms, count, totals);
        return;
    }
    for (Index first = 0; first < fold->lanes; first += CHUNK) {
        const Index lanes = Py_MIN(fold->lanes - first, CHUNK);
        NAMED(sum_halves)(fold, terms + first * fold->lane_step, count, lanes, sums);
        for (Index lane = 0; lane < lanes; lane++)
            AT(totals + (first + lane) * fold->total_step) += sums[lane];
    }
}

#undef T
#undef NAMED
