// The descriptor that tells the datapath what to compute, and the flags that follow each step.
//
// One descriptor is one pass: a nest of eight loops whose innermost body is a step, one cycle of
// the MAC array. The inner three loops make a tile, which yields one output for each lane in use.
package bt_pkg;
  // Innermost first. The names are a convolution's; other layers use the loops as they need.
  localparam int unsigned Levels = 8;  // input channel, kernel column, kernel row, ...
  localparam int unsigned TileLevel = 3;  // tile, group, ...
  localparam int unsigned PixelLevel = 5;
  localparam int unsigned RowLevel = 6;  // output row, batch

  localparam int unsigned FieldBits = 32;
  typedef logic [FieldBits-1:0] field_t;

  // What turns a tile's steps into the values that are requantised.
  typedef enum logic [2:0] {
    Mac,
    Max,
    Table,    // the sum of one or two bytes' entries
    Product,  // of two bytes
    Pair,     // the entry for two bytes
    ArgMax,
    Zero      // so the bias alone gives a constant
  } unit_e;

  // The generator packs its images by reading this struct. Modules keep only the low bits that
  // they need. Counts are stored less two, so that the sign of a down-counter marks its last turn.
  typedef struct packed {
    field_t [Levels-1:0] counts;

    // Each walk starts at a value, and adds deltas[n] when loop n advances and those inside wrap.
    field_t              address;         // in activation memory
    field_t [Levels-1:0] address_deltas;
    field_t              column;          // bytes into the image's row
    field_t [Levels-1:0] column_deltas;
    field_t              row;
    field_t [Levels-1:0] row_deltas;

    field_t columns;          // a byte outside columns x rows is padding, and reads as fill
    field_t rows;
    field_t fill;             // the input's zero point
    field_t tail_mask;        // the input lanes that the innermost loop's last turn uses
    field_t lanewise;         // output lane n reads byte n, as in a depthwise convolution
    field_t tile_lanes;       // outputs of a tile
    field_t last_tile_lanes;  // outputs of a group's last tile
    field_t tile_gap;         // a count: idle cycles that let a short tile drain
    field_t row_gap;          // the same, after a row's last tile

    field_t unit;
    field_t table_page;
    field_t second_zero;  // of a product; the first operand's zero point is fill
    field_t uniform;      // one word of weights and one row of scales serve every channel,
    field_t by_padding;   // except that each step in the padding moves a tile on by one row

    field_t weight_base;  // where each pixel starts in the three kinds of constant memory
    field_t tile_base;
    field_t scale_base;

    field_t load_address;  // the pass starts by taking bytes from the input stream
    field_t load_bytes;    // a count
    field_t load_unsigned;
    field_t is_last_load;
    field_t lead_bytes;    // less one: what must have arrived before the first row starts
    field_t row_bytes;     // and how many more before each later row

    field_t [1:0] multiplier;  // the scale, in a design with no memories for these two
    field_t       shift;

    field_t zero_point;
    field_t low;
    field_t high;
    field_t to_stream;    // results go to the output stream, not to destination
    field_t send_unsigned;
    field_t destination;
    field_t skip;         // bytes of the destination passed over after each pixel
    field_t is_last;
  } pass_t;

  typedef struct packed {
    logic valid;
    logic ends_tile;
    logic in_last_tile;  // of its group
    logic ends_pixel;
    logic ends_pass;
    logic in_padding;
  } step_t;

  // Cycles from an address to its data.
  localparam int unsigned RomLatency = 2;
  localparam int unsigned WindowLatency = 5;

  // A scale's shift word is {round as a float, round twice, shift + 14}.
  localparam int unsigned ShiftBits = 8;

  function automatic int unsigned index_bits(int unsigned count);
    return count > 1 ? $clog2(count) : 1;
  endfunction
endpackage
