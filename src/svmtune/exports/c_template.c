/* An SVM from svmtune $version, in C99. It allocates nothing and keeps no state, and a call puts
 * about $stack bytes of arrays on the stack. Link with -lm.
 *
 * x is one row of raw values, in the order of the training columns. It gets no answer if it holds
 * an infinity, or NaN and the model fills no gaps, or if a margin is not finite.
 *
 *   double svmtune_predict(const double *x);
 *       For regression: the value, or NaN for no answer.
 *   int svmtune_classify(const double *x, double *outputs);
 *       For classes: a position in svmtune_labels, or -1 for no answer. Unless it is NULL,
 *       outputs gets each class's probability if the model is calibrated, or else the decision
 *       function: one value for two classes, and one a class for more. With no answer, it gets NaN.
 *   double svmtune_category(long feature, const char *text);
 *       For a text column: what stands for the text in x.
 *   const char *const svmtune_labels[], *const svmtune_features[];
 *       The classes, and any column names, in UTF-8. Each list ends with NULL.
 */
#include <math.h>

/* Define this otherwise to link several models into one program. */
#ifndef SVMTUNE
#define SVMTUNE(name) svmtune_##name
#endif

$model

#ifdef HAS_CATEGORIES
#include <string.h>

double SVMTUNE(category)(long feature, const char *text)
{
    if (feature < 0 || feature >= N_FEATURES || !text) return NAN;
    size_t length = strlen(text += strspn(text, " \t\r\n"));
    while (length && strchr(" \t\r\n", text[length - 1])) length--;
    if (!length) return NAN;
    for (long k = category_starts[feature]; k < category_starts[feature + 1]; k++)
        if (strncmp(categories[k], text, length) == 0 && !categories[k][length])
            return k - category_starts[feature];
    return -1;
}
#endif

#ifdef USES_DIFF
static void diff(const double *in, double *out)
{
    for (long i = 0; i < WIDTH; i++) out[i] = in[i + 1 < WIDTH ? i + 1 : i] - in[i];
}
#endif

#ifdef USES_SORT
/* Shell's sort, since qsort may allocate. */
static void sort(double *in, double *out)
{
    for (long gap = WIDTH / 2; gap > 0; gap /= 2)
        for (long i = gap; i < WIDTH; i++)
            for (long j = i; j >= gap && in[j] < in[j - gap]; j -= gap) {
                double larger = in[j - gap];
                in[j - gap] = in[j];
                in[j] = larger;
            }
    for (long i = 0; i < WIDTH; i++) out[i] = in[i];
}
#endif

#ifdef USES_SPECTRUM
static void spectrum(const double *in, double *out)
{
    for (long k = 0; k < WIDTH; k++) {
        double real = 0, imaginary = 0;
        for (long i = 0, turn = 0; i < WIDTH; i++, turn = (turn + k) % WIDTH) {
            real += in[i] * cos(6.283185307179586 * turn / WIDTH);
            imaginary += in[i] * sin(6.283185307179586 * turn / WIDTH);
        }
        out[k] = hypot(real, imaginary) / sqrt(WIDTH);
    }
}
#endif

#ifdef USES_POOL
/* Each pixel's mean over a square: of the pixels, or of their rises in one of four directions. */
static void pool(const double *in, double *out, double radius, long width, int of_edges)
{
    static const int steps[2][2][2] = {{{0, 1}, {1, 0}}, {{-1, 0}, {0, -1}}};
    const long height = WIDTH / width, reach = (long)fmin(radius + 0.5, WIDTH);
    for (long i = 0; i < WIDTH; i++) {
        const long row = i / width, column = i % width;
        const int *step = steps[row % 2][column % 2];
        double total = 0, count = 0;
        for (long r = row > reach ? row - reach : 0; r <= row + reach && r < height; r++)
            for (long c = column > reach ? column - reach : 0; c <= column + reach && c < width; c++) {
                const long r2 = r + step[0], c2 = c + step[1];
                if (!of_edges) total += in[r * width + c];
                else if (r2 >= 0 && r2 < height && c2 >= 0 && c2 < width) {
                    double rise = in[r2 * width + c2] - in[r * width + c];
                    total += rise < 0 ? 0 : rise;
                }
                count++;
            }
        out[i] = total / count;
    }
}
#endif

$kernel
/* Each class pair's margin, positive for its first class. Regression has one pair.
 * Returns whether the row has an answer. */
static int find_margins(const double *x, double *margins)
{
    double row[(1 + N_MAPS) * WIDTH];
    /* The margins would not always show these: exp and tanh make an infinity finite. */
    for (long i = 0; i < N_FEATURES; i++)
        if (isinf(x[i]) || (!FILLS_GAPS && isnan(x[i]))) return 0;
    for (long i = 0; i < WIDTH; i++) row[i] = feature(x, i);
    long cell = 0;
#ifdef HAS_MEMBERS
    /* A local model: the cuts lead to the one cell whose SVM answers for the row. */
    while (cell >= 0) cell = cut_children[cell][row[cut_features[cell]] > cut_thresholds[cell]];
    cell = -1 - cell;
#endif
#ifdef HAS_ORIGIN
    for (long i = 0; i < WIDTH; i++) row[i] -= origin[i];
#endif
#if N_MAPS
    add_versions(row);
#endif
    for (long pair = 0; pair < N_PAIRS; pair++) margins[pair] = intercept[cell][pair];
#ifdef HAS_WEIGHTS
    for (long pair = 0; pair < N_PAIRS; pair++)
        for (long i = 0; i < WIDTH; i++) margins[pair] += weights[pair][i] * row[i];
#else
    const long n = sizeof *starts / sizeof **starts - 1;
    for (long own = 0; own < n; own++)
        for (long v = starts[cell][own]; v < starts[cell][own + 1]; v++) {
#ifdef HAS_MEMBERS
            double value = kernel(row, vectors[members[v]]);
#else
            double value = kernel(row, vectors[v]);
#endif
            for (long k = 0; k < n - 1; k++) {
                long a = k < own ? k : own, b = k < own ? own : k + 1;
                margins[a * (2 * n - a - 1) / 2 + b - a - 1] += dual_coef[v][k] * value;
            }
        }
#endif
    for (long pair = 0; pair < N_PAIRS; pair++)
        if (!isfinite(margins[pair])) return 0;
    return 1;
}

#ifndef N_CLASSES
double SVMTUNE(predict)(const double *x)
{
    double value;
    return find_margins(x, &value) ? value : NAN;
}
#else

#ifdef HAS_SIGMOIDS
/* Probabilities: Platt's sigmoid for each pair, coupled as by Wu, Lin and Weng. */
static void find_probabilities(const double *margins, double *scores)
{
    double a[N_CLASSES][N_CLASSES], total = 0;
    for (int i = 0; i < N_CLASSES; i++) a[i][i] = scores[i] = 1;
    for (long i = 0, pair = 0; i < N_CLASSES; i++)
        for (long j = i + 1; j < N_CLASSES; j++, pair++) {
            double p = 1 / (1 + exp(-(margins[pair] * sigmoids[pair][0] + sigmoids[pair][1])));
            p = fmin(fmax(p, LEAST_CHANCE), 1 - LEAST_CHANCE);
            a[i][j] = a[j][i] = 1 - p * (1 - p);
            a[i][i] += (1 - p) * (1 - p);
            a[j][j] += p * p;
        }
    /* The system is positive definite, so Gauss-Jordan needs no pivoting. */
    for (int k = 0; k < N_CLASSES; k++)
        for (int i = 0; i < N_CLASSES; i++) {
            double factor = i == k ? 0 : a[i][k] / a[k][k];
            for (int j = k; j < N_CLASSES; j++) a[i][j] -= factor * a[k][j];
            scores[i] -= factor * scores[k];
        }
    for (int i = 0; i < N_CLASSES; i++) total += scores[i] = fmax(scores[i] / a[i][i], 0);
    for (int i = 0; i < N_CLASSES; i++) scores[i] /= total;
}
#endif

#if !PREDICTS_BY_ODDS
/* Votes won, plus under a third of a vote for the margins. */
static void count_votes(const double *margins, double *scores)
{
    double sums[N_CLASSES];
    for (int i = 0; i < N_CLASSES; i++) sums[i] = scores[i] = 0;
    for (long i = 0, pair = 0; i < N_CLASSES; i++)
        for (long j = i + 1; j < N_CLASSES; j++, pair++) {
            double margin = fabs(margins[pair]) > TIE ? margins[pair] : 0;
            double vote = margin == 0 ? 0.5 : margin > 0;
            scores[i] += vote;
            scores[j] += 1 - vote;
            sums[i] += margin;
            sums[j] -= margin;
        }
    for (int i = 0; i < N_CLASSES; i++) scores[i] += sums[i] / (3 * (fabs(sums[i]) + 1));
}
#endif

int SVMTUNE(classify)(const double *x, double *outputs)
{
    double margins[N_PAIRS], scores[N_CLASSES];
    int best = 0, n_outputs = N_CLASSES;
#if N_CLASSES == 2 && !defined HAS_SIGMOIDS
    n_outputs = 1;
#endif
    if (!find_margins(x, margins)) {
        for (int i = 0; outputs && i < n_outputs; i++) outputs[i] = NAN;
        return -1;
    }
#if PREDICTS_BY_ODDS
    find_probabilities(margins, scores);
#else
    count_votes(margins, scores);
#endif
    for (int i = 1; i < N_CLASSES; i++)
#ifdef HAS_CLASS_WEIGHTS
        if (scores[i] * class_weights[i] > scores[best] * class_weights[best]) best = i;
#else
        if (scores[i] > scores[best]) best = i;
#endif
#if N_CLASSES == 2 && !defined HAS_SIGMOIDS
    scores[0] = -margins[0];
#elif defined HAS_SIGMOIDS && !PREDICTS_BY_ODDS
    find_probabilities(margins, scores);
#endif
#ifdef THRESHOLD
    double value = n_outputs == 2 ? scores[POSITIVE] : POSITIVE ? -margins[0] : margins[0];
    best = value >= THRESHOLD ? POSITIVE : 1 - POSITIVE;
#endif
    for (int i = 0; outputs && i < n_outputs; i++) outputs[i] = scores[i];
    return best;
}
#endif
