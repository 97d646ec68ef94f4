// What the host tells the device. The host's record types are read from these two structs, so each
// field has a line to itself and takes eight bytes.

typedef long long i64;

enum Transform { AS_STORED, EXP, EXP_LESS_ONE, POWER, TANH };
enum Stage { NEW, UNDER_WAY, DONE };

// Stored values, `width` to a row, and what turns them into a kernel's as they are read.
struct Matrix {
    const void* values;
    i64 width;
    i64 is_float64;
    i64 transform;
    i64 degree;
    double gamma;
    double coef0;
};

// One duel of one fold at one setting. Regression is a duel whose second class has no rows.
struct Solve {
    Matrix matrix;
    i64 first_start;
    i64 first_size;
    i64 first_slot;  // The row of `b` and `residual` that the class keeps for this duel.
    i64 second_start;
    i64 second_size;
    i64 second_slot;
    const double* weights;  // Zero for the rows held out.
    const double* targets;  // Null unless it is regression.
    double* b;
    double* residual;
    const double* start_b;  // Null for a cold start.
    const double* start_residual;
    double goal;  // The C that is wanted.
    double epsilon;
    double tol;
    double easy_penalty;  // A C that is cheap to solve from nothing.
    double flat;          // The least curvature that a step divides by.
    double entry_error;
    double max_noise;
    i64 max_steps;
    // The solver writes the rest.
    double penalty;  // The C whose box holds b.
    i64 stage;
    i64 steps;
    i64 reads;  // Of the matrix's entries.
    double gap;
    double intercept;
    double noise;
};
